#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "artifact/steps.h"

namespace frit {

// The functions of one CUDA kernel, and how each is launched, as its worker wrote them down.
class Forms {
 public:
  using Json = nlohmann::ordered_json;

  Forms(const std::filesystem::path &kernel_folder, std::map<std::string, Range> symbols);

  // What is the same at every call, and what is not. `runtime/program.h` describes both.
  Json write_functions() const;
  Json write_grids(Steps &steps) const;

 private:
  Json forms_;
  std::map<std::string, Range> symbols_;
};

}  // namespace frit
