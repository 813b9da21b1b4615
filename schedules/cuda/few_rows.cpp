#include <algorithm>

#include "schedules/cuda/plain_operands.h"
#include "schedules/cuda/schedules.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/tensor_cores.h"

namespace frit::cuda {
namespace {

constexpr int64_t block_columns = 16;
constexpr int64_t step_depth = 32;

int64_t divide_up(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

}  // namespace

Templates few_rows(const Group &group, ElementType operands) {
  const Operand &right = group.operands[1];
  const auto matrix = as_plain_matrix(right, operands, /*is_transposed=*/true);
  const auto depth = right.shape.rbegin()[1].constant();
  if (!matrix || !depth || !always_divides(8, group.operands[0].shape.back())) {
    return {};
  }
  const Range rows = group.extents[1].range();
  const int64_t tile_rows = std::min(rows.max, most_streamed_rows(*depth));
  if (std::max<int64_t>(rows.min, 1) > tile_rows) {
    return {};
  }

  // With about one block a multiprocessor, it alone must keep enough loads in flight.
  const Dim blocks = ceil_divide(group.extents[0], block_columns) * count_batches(group);
  const bool is_lone = typical(blocks) <= multiprocessors && *depth > 2048;
  const int warps = tunable(group, "warps", *depth <= 512 ? 4 : is_lone ? 16 : 8, {4, 8, 16});
  const int64_t pairs = divide_up(*depth, 2 * step_depth * warps);
  const int64_t rounds = divide_up(pairs, group.parameter("lines", {4, 2, 3, 6}));
  const int64_t slots = 2 * divide_up(pairs, rounds);

  TensorCoreTemplate result = template_for(group, "FewRows", operands);
  result.sources = {mma_source, few_rows_source};
  result.constants = {{"tile_rows", tile_rows},
                      {"rounds", rounds},
                      {"slots", slots},
                      {"is_normed", group.anchor.value().attributes.contains("epsilon")},
                      {"is_right_fixed", right.is_fixed}};
  result.extents["right_stride"] = matrix->stride;
  result.pointers["right_matrix"] = {right.input, matrix->origin};
  result.copied = {{"left", 8}};
  result.result_lanes = 1;
  result.grid = {.blocks = blocks,
                 .threads = {warps * warp_threads, 1, 1},
                 .shared_bytes = tile_rows * (rounds * slots * warps * step_depth * 2 + 64 +
                                              warps * (block_columns + 1) * 4),
                 .slack = tile_rows - group.extents[1]};
  require_alignment(result.grid, right);
  return {result};
}

}  // namespace frit::cuda
