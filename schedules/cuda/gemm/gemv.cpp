#include <algorithm>

#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {
namespace {

constexpr int64_t block_columns = 16;
constexpr int64_t line_depth = 64;

// A multiprocessor has the registers for this many warps, which keep 128 KB of loads in flight.
constexpr int resident_warps = 16;

}  // namespace

Templates gemv(const Fusion &fusion, const MatrixInstruction &instruction) {
  const ElementType operands = instruction.operands;
  const Operand &right = fusion.operands[1];
  const auto matrix = as_plain_matrix(right, operands, /*is_transposed=*/true);
  const Operand &last = fusion.operands.back();  // the twin's right operand, if there is a twin
  const auto last_matrix = as_plain_matrix(last, operands, /*is_transposed=*/true);
  const auto products = std::ssize(fusion.operands) - 1;
  const auto depth = right.shape.rbegin()[1].constant();
  if (!is_half(operands) || !matrix || !last_matrix || !depth ||
      !always_divides(8, fusion.operands[0].shape.back())) {
    return {};
  }
  const Range rows = fusion.extents[1].range();
  const int64_t tile_rows = std::min(rows.max, most_streamed_rows(*depth));
  if (std::max<int64_t>(rows.min, 1) > tile_rows) {
    return {};
  }

  const int warps = fusion.parameter("warps",
                                     *depth <= 512   ? 4
                                     : *depth > 2048 ? 16
                                                     : 8,
                                     {4, 8, 16});
  const int64_t warp_lines = parts_of(*depth, line_depth * warps);
  const int64_t rounds = parts_of(warp_lines, fusion.parameter("lines", {4, 2, 3, 6}));
  const int64_t lines = parts_of(warp_lines, rounds);
  const Dim tiles =
      ceil_divide(fusion.extents[0], block_columns / products) * count_batches(fusion);
  // With half the card's registers free, the next kernel can load its weights while this one waits.
  const bool leaves_room = always_at_most(2 * tiles * warps, multiprocessors * resident_warps);

  TensorCoreTemplate result = template_for(fusion, "Gemv", instruction);
  result.sources = {mma_source, gemv_source};
  result.constants = {{"tile_rows", tile_rows},
                      {"products", products},
                      {"rounds", rounds},
                      {"lines", lines},
                      {"leaves_room", leaves_room},
                      {"is_normed", fusion.anchor.value().attributes.contains("epsilon")},
                      {"is_right_fixed", right.is_fixed && last.is_fixed}};
  result.extents.insert({{"first_stride", matrix->stride}, {"last_stride", last_matrix->stride}});
  result.pointers = {{"first_matrix", {right.input, matrix->origin}},
                     {"last_matrix", {last.input, last_matrix->origin}}};
  result.copied = {{"left", 8}};
  result.result_lanes = 1;
  result.grid = {.blocks = tiles,
                 .threads = {warps * warp_threads, 1, 1},
                 .shared_bytes = tile_rows * (rounds * lines * warps * line_depth * 2 +
                                              2 * warps * (block_columns + 1) * 4),
                 .resident = resident_warps / warps,
                 .slack = tile_rows - fusion.extents[1]};
  require_alignment(result.grid, right);
  require_alignment(result.grid, last);
  return {result};
}

}  // namespace frit::cuda
