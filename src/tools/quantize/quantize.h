#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/compile.h"

namespace frit::tools {

// As the command line spells them.
struct QuantizeOptions {
  std::string precision = "f32";
  std::string weight_type;  // or empty
  std::vector<std::filesystem::path> calibration;
  std::optional<double> max_error;

  bool quantizes_rows() const { return precision == "int8" || precision == "fp8"; }
  bool is_wanted() const { return quantizes_rows() || !weight_type.empty() || max_error; }
  // Throws an Error unless they make sense together.
  void verify() const;
};

// The model, with its layers' weights and inputs as codes and scales in plain ops.
ImportedModel quantize(const CompileOptions &model, const QuantizeOptions &options);

}  // namespace frit::tools
