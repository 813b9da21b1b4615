#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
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
Importers control_flow_importers();
Importers decoder_importers();
Importers detection_importers();
Importers einsum_importers();
Importers elementwise_importers();
Importers fused_importers();
Importers gemm_importers();
Importers indexing_importers();
Importers loss_importers();
Importers norm_importers();
Importers quantization_importers();
Importers random_importers();
Importers recurrent_importers();
Importers reduction_importers();
Importers runtime_quantization_importers();
Importers sampling_importers();
Importers signal_importers();
Importers source_importers();
Importers view_importers();
Importers window_importers();

// Nothing if the op has none.
const Importer *importer_of(std::string_view op);

// The definition that a node of `op` expands to: the file's own, or ONNX's for an op that has no
// importer.
const Function *function_of(const std::string &op, int64_t opset, const File &file);

// Throws, with all of their names, if the file uses ops that Frit does not have.
void check_ops(const File &file, const CustomOps &custom);

}  // namespace frit::onnx
