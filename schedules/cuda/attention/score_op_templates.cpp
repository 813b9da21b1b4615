#include <algorithm>

#include "ir/score_ops.h"
#include "schedules/cuda/attention/templates.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {
namespace {

struct Matrix {
  const Operand *operand;
  bool is_strip;  // a block holds a strip of its rows, and streams those of the others
};
using Matrices = std::map<std::string, Matrix>;

// By their roles in the generator.
Matrices matrices_of(const Fusion &fusion) {
  const std::map<size_t, std::pair<std::string, bool>> roles = {{0, {"rows", true}},
                                                                {1, {"columns", false}},
                                                                {3, {"values", false}},
                                                                {6, {"gate_rows", true}},
                                                                {7, {"gate_columns", false}}};
  Matrices matrices;
  for (const auto &[position, role] : roles) {
    if (is_matrix(fusion.anchor.value(), position)) {
      matrices[role.first] = {&fusion.operands[position], role.second};
    }
  }
  return matrices;
}

int64_t longest_row(const Matrices &matrices) {
  int64_t longest = 0;
  for (const auto &[role, matrix] : matrices) {
    longest = std::max(longest, rounded_up(matrix.operand->shape.back(), 16));
  }
  return longest;
}

TensorCoreTemplate start(const Fusion &fusion, const std::string &name,
                         const MatrixInstruction &instruction) {
  TensorCoreTemplate result = template_for(fusion, name, instruction);
  result.sources = {mma_source, softmax_source, score_ops_source};
  const Dim &keys = fusion.operands[1].shape.rbegin()[1];
  result.extents["keys"] = keys;
  result.constants = {{"causal", fusion.anchor.value().integer("causal")},
                      {"score_lanes", vector_length(keys, 2)},
                      {"values_length", 0},
                      {"gate_rows_length", 0}};
  for (const auto &[role, matrix] : matrices_of(fusion)) {
    result.constants[role + "_length"] = matrix.operand->shape.back().range().max;
  }
  return result;
}

TensorCoreTemplate with_mma(const Fusion &fusion, const MatrixInstruction &instruction) {
  TensorCoreTemplate result = start(fusion, "AttentionGradient", instruction);
  result.sources.push_back(attention_gradient_source);
  const Matrices matrices = matrices_of(fusion);
  const int64_t longest = longest_row(matrices);

  // Wide heads take smaller tiles, to stay within every card's shared memory.
  const int rows = longest <= 128 ? 64 : 32;
  const int keys = longest <= 64 ? 64 : longest <= 128 ? 32 : 16;
  result.constants.insert({{"tile_rows", rows}, {"tile_keys", keys}});
  int64_t bytes = 0;
  for (const auto &[role, matrix] : matrices) {
    result.copied[role] = vector_length(matrix.operand->shape.back(), 8);
    bytes += operand_bytes(matrix.is_strip ? rows : 2 * keys,
                           2 * rounded_up(matrix.operand->shape.back(), 16));
  }
  result.grid = {.blocks = count_strips(fusion, rows),
                 .threads = {rows / 16 * warp_threads, 1, 1},
                 .shared_bytes = std::max(bytes, result_bytes(rows, longest))};
  return result;
}

std::optional<TensorCoreTemplate> with_wgmma(const Fusion &fusion,
                                             const MatrixInstruction &instruction) {
  Matrices matrices = matrices_of(fusion);
  const int64_t longest = longest_row(matrices);
  const auto is_plain = [&](const auto &matrix) {
    return as_plain_matrix(*matrix.second.operand, instruction.operands).has_value();
  };
  // The sums of a wider head would not leave registers enough.
  if (!is_hopper(fusion.target) || longest > 128 || !std::ranges::all_of(matrices, is_plain)) {
    return std::nullopt;
  }
  const bool is_level = !matrices.contains("values");
  const Operand &columns = *matrices.at("columns").operand;
  const bool values_are_columns = !is_level && fusion.operands[3].input == columns.input &&
                                  fusion.operands[3].address == columns.address &&
                                  fusion.operands[3].shape == columns.shape;
  if (values_are_columns) {
    matrices.erase("values");
  }

  TensorCoreTemplate result = start(fusion, "HopperAttentionGradient", instruction);
  result.sources.insert(result.sources.end(), {hopper_source, epilogue_source, hopper_strips_source,
                                               hopper_attention_gradient_source});
  const int keys = is_level ? 128 : 64;
  const int strip_stages = longest <= 64 ? 2 : 1;
  int64_t stage_bytes = 0;
  int64_t other_bytes = 2 * warpgroup_slab_bytes + barrier_bytes;
  for (const auto &[role, matrix] : matrices) {
    const bool is_strip = matrix.is_strip;
    const int rows = is_strip ? mask_square_side : keys;
    map_matrix(result, role, as_plain_matrix(*matrix.operand, instruction.operands).value(), rows);
    const int64_t bytes = rows * rounded_up(matrix.operand->shape.back(), 64) * 2;
    (is_strip ? other_bytes : stage_bytes) += (is_strip ? strip_stages : 1) * bytes;
  }
  const int64_t stages = std::min<int64_t>((hopper_shared_bytes(1) - other_bytes) / stage_bytes, 4);
  const auto width = static_cast<int>(rounded_up(fusion.extents[0], 32));
  const Node &anchor = fusion.anchor.value();
  result.wgmma_widths = {keys, width};
  result.constants.insert({{"consumers", 2},
                           {"tile_keys", keys},
                           {"tile_width", width},
                           {"stages", stages},
                           {"strip_stages", strip_stages},
                           {"values_are_columns", values_are_columns},
                           {"is_uneven", anchor.integer("causal") != 0 || mask_summary(anchor)}});
  result.grid.blocks = count_strips(fusion, mask_square_side);
  result.grid.threads = {hopper_threads(2), 1, 1};
  result.grid.shared_bytes = stages * stage_bytes + other_bytes;
  result.grid.resident = 1;
  return result;
}

}  // namespace

// What a forward pass saved is the caller's memory, which the faster variant takes to be aligned.
Templates score_op_templates(const Fusion &fusion, const MatrixInstruction &instruction) {
  TensorCoreTemplate general = with_mma(fusion, instruction);
  TensorCoreTemplate fast = with_wgmma(fusion, instruction).value_or(general);
  for (const Operand &operand : fusion.operands) {
    if (operand.address && std::ranges::count(fast.grid.aligned, operand.input) == 0) {
      require_alignment(fast.grid, operand);
    }
  }
  return with_fallback({fast}, [&] { return general; });
}

}  // namespace frit::cuda
