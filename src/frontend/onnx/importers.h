#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "frontend/onnx/call.h"

namespace frit::onnx {

// A later opset may give an op another meaning.
constexpr int64_t newest_opset = 28;

using Results = std::vector<Array>;

// How to import one op, at every opset from `since` on.
struct Importer {
  static constexpr size_t any_number = std::numeric_limits<size_t>::max();

  std::string_view op;
  int64_t since;
  size_t max_inputs;
  Results (*import)(Call &call);
};

using Importers = std::vector<Importer>;

// One table a family, each in the file of that name.
Importers activation_importers();
Importers attention_importers();
Importers elementwise_importers();
Importers indexing_importers();
Importers layer_importers();
Importers reduction_importers();
Importers source_importers();
Importers view_importers();

}  // namespace frit::onnx
