#include "schedules/cpu/gemm/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/codes.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cpu/gemm/lower.h"
#include "schedules/cpu/gemm/pack_weights.h"
#include "schedules/cpu/gemm/winograd.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// The register tile for a product of the kernel's columns by `rows`.
Tile tile_for(const Fusion &fusion, const Dim &rows) {
  const RegisterTile widest = register_tile(fusion.target, fusion.extents[0]);
  const int halvings = std::max(bytes_of(fusion.anchor.value().type) / 4, 1);
  Tile tile{.lanes = vector_lanes(fusion.target) / halvings,
            .columns = widest.columns / halvings,
            .rows = at_most(rows, fusion.parameter("rows", {widest.rows, 4, 3}))};
  // Tiles of even height, since a low one waits for its loads.
  if (const auto count = rows.constant(); count > 0) {
    tile.rows = at_most(ceil_divide(*count, ceil_divide(*count, tile.rows)), tile.rows);
  }
  // One row needs more sums under way than a narrow panel has.
  if (tile.rows == 1 && tile.columns < 4 * tile.lanes &&
      always_divides(int64_t{4} * tile.columns, fusion.extents[0])) {
    tile.columns *= 4;
  }
  return tile;
}

bool is_padded(const Node &anchor) {
  const Shape none(anchor.rank() - 2);
  return anchor.op == Op::convolution &&
         (anchor.dims("before") != none || anchor.dims("after") != none);
}

Dim depth_of(const Fusion &fusion) {
  return fusion.has(Op::matmul) ? fusion.operands[0].shape.back() : fusion.operands[1].shape[0];
}

// How many steps of a sum a word of codes gives, if a step takes `run` elements of the depth.
int code_steps(const Node &anchor, int run) {
  return has_codes(anchor) ? CodeType::named(anchor.text("codes")).per_word() / run : 1;
}

// Whether a tile so wide would reach past its group's filters, into the next's.
bool straddles_groups(const Fusion &fusion, int columns) {
  return !is_gemm(fusion.anchor.value()) && !always_divides(columns, fusion.extents[0]);
}

// Whether the weights lie in whole panels, as `pack_weights` lays them out for that instruction.
bool is_packed_for(const Fusion &fusion, const MatrixInstruction &instruction) {
  const Operand &right = fusion.operands[1];
  if (right.shape.size() != 2 || right.type != instruction.operands) {
    return false;
  }
  const int width = tile_of(instruction, fusion.target, fusion.extents[0]).columns;
  const int run = instruction.run();
  const Shape panels = {ceil_divide(right.shape[1], width), right.shape[0] / run, run * width};
  const Indices axes = axes_of(right.shape);
  return !straddles_groups(fusion, width) && right.elements == element_count(panels) &&
         right.address ==
             flatten({axes[1] / width, axes[0] / run, axes[1] % width * run + axes[0] % run},
                     panels);
}

std::optional<MatrixInstruction> instruction_of(const Fusion &fusion) {
  const auto instruction = instruction_for(fusion.anchor.value(), fusion.target);
  if (!instruction || fusion.is_users || !always_divides(instruction->run(), depth_run(fusion)) ||
      depth_run(fusion).range().min == 0) {
    return std::nullopt;
  }
  // One with tiles of its own repays staging the right operand too.
  const bool repays_staging = (instruction->tile || has_codes(fusion.anchor.value())) &&
                              !always_at_most(fusion.extents[1], 16);
  return repays_staging || is_packed_for(fusion, *instruction) ? instruction : std::nullopt;
}

// Whether tiles can read the right operand where it lies, with no clamp and no long stride.
bool is_packed(const Fusion &fusion, const Tile &tile) {
  if (const auto instruction = instruction_of(fusion)) {
    return is_packed_for(fusion, *instruction);
  }
  if (has_codes(fusion.anchor.value())) {
    return false;
  }
  const Operand right = matrices_to_pick(fusion).value_or(fusion.operands[1]);
  const int last = static_cast<int>(right.shape.size()) - 1;
  const int64_t stride = right.step(last - 1).value_or(Range::unbounded);
  return !straddles_groups(fusion, tile.columns) && right.is_dense(last, tile.lanes) &&
         stride <= 128 &&
         (stride % tile.columns == 0 || always_divides(tile.columns, fusion.extents[0]));
}

// Whether the left operand's rows lie side by side, and each step of a sum reads a far line of the
// cache for a few bytes. It is then staged, if several tiles would read it.
bool is_transposed(const Fusion &fusion, const Tile &tile) {
  const Operand &left = fusion.operands[0];
  const int last = static_cast<int>(left.shape.size()) - 1;
  return fusion.anchor.value().op == Op::matmul && tile.rows > 1 && left.step(last - 1) == 1 &&
         left.step(last) != 1 && !always_at_most(fusion.extents[0], 2 * tile.columns);
}

// The longest block of the depth up to `limit`: whole unrolled steps, whole rows of a window, or
// else one tap.
int depth_block_for(const Fusion &fusion, const GemmTiling &tiling, int64_t limit) {
  const int64_t whole = tiling.depth.constant().value_or(0);
  if (whole <= limit) {
    return 0;
  }
  int64_t unit = std::max(4, tiling.code_steps);
  if (const Dim &run = tiling.run; run != tiling.depth) {
    unit = at_most(run * fusion.window.back(), whole);
    if (unit > limit) {
      return at_most(run, whole);
    }
  }
  return dividing_block(whole, unit, limit);
}

// What a block costs besides its sums, in rows of tiles: handing it to a thread, fetching its part
// of the right operand, and staging that again.
double block_overhead(const Fusion &fusion, const GemmTiling &tiling) {
  constexpr double products_a_handover = 16384;
  const Tile &tile = tiling.tile;
  const Operand &right = fusion.operands[1];
  const double products = static_cast<double>(tile.rows * tile.columns * tiling.block_columns) *
                          at_most(tiling.depth, 1 << 12);
  const bool is_dense = right.is_dense(static_cast<int>(right.shape.size()) - 1, tile.lanes);
  // A ragged last vector is gathered, as every vector of a transposed operand is.
  const double staging = is_dense && always_divides(tile.lanes, fusion.extents[0]) ? 0.5 : 8;
  return products_a_handover / products + 0.25 + (is_packed(fusion, tile) ? 0 : staging);
}

void choose_rows(const Fusion &fusion, GemmTiling &tiling) {
  constexpr int64_t tallest = 24;
  const Dim tiles = ceil_divide(fusion.extents[1], tiling.tile.rows);
  if (!tiles.constant()) {
    const int64_t rows = !is_packed(fusion, tiling.tile) ? tallest
                         : tiling.is_tensorized()
                             ? 2
                             : fusion.parameter("least_block_rows", {8, 4, 24});
    tiling.block_rows = at_most(tiles, rows);
    tiling.stacked_blocks = at_most(ceil_divide(tiles, tiling.block_rows), tallest / rows);
    return;
  }
  Shape others(fusion.extents.begin() + 1, fusion.extents.end());
  others[0] = ceil_divide(fusion.extents[0], tiling.tile.columns * tiling.block_columns);
  const bool is_panel_staged = tiling.depth_block == 0 && !is_packed(fusion, tiling.tile);
  tiling.block_rows = pieces_a_task(
      {.count = at_most(tiles, Range::unbounded),
       .sets = std::max<int64_t>(element_count(others).range().min, 1),
       .least = tiling.is_tensorized() ? 1 : fusion.parameter("least_block_rows", {4, 8, 24}),
       .most = is_panel_staged ? 4 * tallest : tallest,
       .overhead = block_overhead(fusion, tiling)});
  const Dim blocks = ceil_divide(tiles, tiling.block_rows);
  // A thread's tasks share the larger of the two: their columns' weights, or else their rows, which
  // then stay in its cache from one kernel to the next.
  const Dim row_elements = fusion.extents[1] * (fusion.extents[0] + depth_run(fusion));
  const bool shares_columns = always_at_most(tiles, 2 * tallest) &&
                              !always_at_most(tiling.depth * fusion.extents[0], row_elements);
  tiling.stacked_blocks = shares_columns ? at_most(blocks, 2 * tallest) : 1;
}

// Whether every read of the left operand is in a loop that has a version for each number of rows.
// Clamps would then only cost registers, and LLVM may put them in vectors, and spill sums for that.
bool skips_missing_rows(const Fusion &fusion, const GemmTiling &tiling) {
  const Operand &left = fusion.operands[0];
  const int last = static_cast<int>(left.shape.size()) - 1;
  return !fusion.target.as_cpp && !tiling.stages_left && left.step(last) == 1 &&
         tiling.depth.constant() >= 16;
}

bool is_right_transposed(const Fusion &fusion, const GemmTiling &tiling) {
  const Operand &right = fusion.operands[1];
  const int64_t steps = tiling.depth_block > 0 ? tiling.depth_block : tiling.depth.range().min;
  return tiling.stages_right && !fusion.target.as_cpp && steps >= tiling.tile.lanes &&
         fusion.extents[0].range().min >= tiling.tile.lanes &&
         right.step(static_cast<int>(right.shape.size()) - 2) == 1;
}

// The left operand is always staged, once for as many panels as stay in L2.
GemmTiling tensorized_tiling(const Fusion &fusion, const MatrixInstruction &instruction) {
  const RegisterTile tile = instruction.tile.value();
  GemmTiling tiling{.tile = {.lanes = vector_lanes(fusion.target),
                             .columns = tile.columns,
                             .rows = at_most(fusion.extents[1], tile.rows)},
                    .instruction = instruction,
                    .is_padded = is_padded(fusion.anchor.value()),
                    .stages_left = true,
                    .stages_right = !is_packed_for(fusion, instruction),
                    .clamps_rows = true,
                    .depth = depth_of(fusion) / instruction.run(),
                    .run = depth_run(fusion) / instruction.run(),
                    .code_steps = code_steps(fusion.anchor.value(), instruction.run())};
  const int panels =
      fusion.parameter("panels", always_at_most(tiling.depth, 1024) ? 8 : 4, {2, 4, 8, 16});
  const Dim whole = ceil_divide(fusion.extents[0], tile.columns);
  tiling.block_columns = at_most(ceil_divide(whole, max(ceil_divide(whole, panels), 1)), panels);
  tiling.is_right_transposed = is_right_transposed(fusion, tiling);
  choose_rows(fusion, tiling);
  return tiling;
}

// Rows that fit one tile take the codes as they are unpacked, and a block is the longest part of a
// group that stays in registers.
GemmTiling streaming_tiling(const Fusion &fusion, const Tile &tile) {
  const Dim depth = depth_of(fusion);
  const int64_t group = (depth / fusion.operands[codes_operand::scales].shape[0]).evaluate({});
  const Operand &left = fusion.operands[0];
  return {.tile = tile,
          .stages_left = is_half(left.type) || left.step(1) != 1,
          .clamps_rows = true,
          .depth = depth,
          .run = depth,
          .depth_block = static_cast<int>(std::gcd(group, 256)),
          .block_columns = 1,
          .block_rows = 1,
          .stacked_blocks = 1,
          .code_steps = code_steps(fusion.anchor.value(), 1),
          .scales_sums = true};
}

GemmTiling gemm_tiling(const Fusion &fusion) {
  if (const Tile tile = tile_for(fusion, fusion.extents[1]);
      has_codes(fusion.anchor.value()) && always_at_most(fusion.extents[1], tile.rows)) {
    return streaming_tiling(fusion, tile);
  }
  const auto instruction = instruction_of(fusion);
  if (instruction && instruction->tile) {
    return tensorized_tiling(fusion, *instruction);
  }
  const Node &anchor = fusion.anchor.value();
  const Operand &left = fusion.operands[0];
  const Operand &right = fusion.operands[1];
  const bool in_pairs = instruction.has_value();
  const int step = in_pairs ? 2 : 1;
  const auto left_step = left.step(static_cast<int>(left.shape.size()) - 1);
  const bool is_left_ready =
      in_pairs ? left.type == ElementType::bf16 && left_step == 1
               : !is_half(left.type) && left.address && (left_step || anchor.op != Op::matmul);
  GemmTiling tiling{.tile = tile_for(fusion, fusion.extents[1]),
                    .instruction = instruction,
                    .is_padded = is_padded(anchor),
                    .stages_left = is_padded(anchor) || !is_left_ready,
                    .depth = depth_of(fusion) / step,
                    .run = depth_run(fusion) / step,
                    .code_steps = code_steps(anchor, step)};
  const Tile &tile = tiling.tile;

  const int64_t cached = int64_t{fusion.parameter("cached_kilobytes", {cached_kilobytes, 128, 512})}
                         << 10;
  const int64_t step_bytes = int64_t{tile.columns} * bytes_of(right.type) * step;
  if (fusion.extents[1].range().max > tile.rows) {
    tiling.depth_block = depth_block_for(fusion, tiling, cached / step_bytes);
  }
  // A few rows wait for memory. In blocks that fit L1, little is left that nothing has prefetched.
  if (const Range rows = fusion.extents[1].range();
      rows.min > 2 * tile.rows && rows.max <= 4 * tile.rows && is_packed(fusion, tile) &&
      !tiling.stages_left) {
    const int shorter = depth_block_for(fusion, tiling, cached / 8 / step_bytes);
    tiling.depth_block = shorter > 0 ? shorter : tiling.depth_block;
  }
  tiling.is_left_transposed = !in_pairs && tiling.depth_block == 0 && is_transposed(fusion, tile);
  tiling.stages_left |= tiling.is_left_transposed;
  // Wide enough to write long runs, and to make good use of rows that are staged for the block.
  const int64_t panel_bytes = step_bytes * at_most(tiling.depth, 1 << 12);
  const int64_t fitting = cached / panel_bytes;
  const int64_t wanted = tiling.stages_left
                             ? (tiling.is_left_transposed ? 192 : 128) / tile.columns
                             : std::max(fitting / 4, std::min<int64_t>(fitting, 64 / tile.columns));
  const Dim panels = ceil_divide(fusion.extents[0], tile.columns);
  // A loop takes its tasks forward and backward in turn, so one that fits in L1 is found there.
  const bool fits_caches = tile.rows == 1 && !tiling.stages_left &&
                           always_at_most(right.elements * bytes_of(right.type), cached);
  tiling.block_columns = tiling.depth_block == 0 && !fits_caches ? at_most(panels, wanted) : 1;
  tiling.stages_right = !is_packed(fusion, tile) && fusion.extents[1].range().max > tile.rows;
  tiling.is_right_transposed = is_right_transposed(fusion, tiling);
  choose_rows(fusion, tiling);
  tiling.clamps_rows = anchor.op != Op::matmul || !skips_missing_rows(fusion, tiling);
  return tiling;
}

WinogradTiling winograd_tiling(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  const Winograd winograd(anchor);
  const std::vector<int64_t> dilations = anchor.integers("dilations");
  const int64_t lines = winograd.down.span(dilations[0]);  // of a band
  const Dim down = max(ceil_divide(anchor.shape[1], lines), 1);
  const Dim width = max(anchor.shape[2], 1);
  const Dim across =
      winograd.across.tiles(width, dilations[1]) * winograd.down.tiles(lines, dilations[0]);
  // Each block reads all the weights of its filters, which must not take longer than the sums.
  const int wanted = fusion.parameter("block_tiles", {winograd.outputs() < 9 ? 24 : 14, 7, 48});
  const Dim bands = min(down, (wanted - 1) / across + 1);
  const int64_t most_tiles = (down * across).range().max;
  WinogradTiling tiling{.wanted = wanted,
                        .images = at_most(anchor.shape[0], (wanted - 1) / most_tiles + 1),
                        .pixels = min(max(fusion.extents[1], 1), bands * lines * width)};
  tiling.tiles = tiling.images * bands * across;
  tiling.tile = tile_for(fusion, tiling.tiles);
  const Dim &filters = fusion.extents[0];
  const int panels = fusion.parameter("block_filters", {64, 128, 256}) / tiling.tile.columns;
  const Dim all = ceil_divide(filters, tiling.tile.columns);
  tiling.columns = tiling.tile.columns *
                   at_most(ceil_divide(all, ceil_divide(all, std::max(panels, 1))), panels);
  const Dim blocks = ceil_divide(down, bands) * ceil_divide(anchor.shape[0], tiling.images);
  tiling.in_phases =
      fusion.extents[1].constant() &&
      always_at_most(blocks * ceil_divide(filters, tiling.columns), many_threads * 3 / 4) &&
      fusion.parameter("in_phases", {1, 0}) == 1;
  tiling.keeps_blocks = always_at_most(filters, blocks * tiling.tiles);
  return tiling;
}

// With a loop over a convolution's images, and one over the pixels of each.
Fusion by_images(Fusion fusion) {
  const Shape &shape = fusion.anchor.value().shape;
  const Shape extents = {shape[0], shape[1] * shape[2], shape[3]};
  const Indices axes = axes_of(extents);
  fusion.loops = {extents, {axes[0], axes[1] / shape[2], axes[1] % shape[2], axes[2]}};
  fusion.extents = {extents.rbegin(), extents.rend()};
  return fusion;
}

std::string describe(const GemmTiling &tiling) {
  return fmt::format(
      "{}{}×{} register tiles, {}×{} of them a task{}{}{}{}{}",
      tiling.tile.rows == 1 ? "GEMV, " : "", tiling.tile.rows, tiling.tile.columns,
      tiling.block_rows, tiling.block_columns,
      tiling.depth_block > 0 ? fmt::format(", depth in blocks of {}", tiling.depth_block) : "",
      tiling.instruction ? fmt::format(", {}", tiling.instruction->name) : "",
      tiling.code_steps > 1 ? ", weights dequantised" : "",
      tiling.stages_left ? ", left operand staged" : "",
      tiling.stages_right ? ", right operand staged" : "");
}

std::string describe(const WinogradTiling &tiling, const Winograd &winograd) {
  return fmt::format("Winograd F({}×{}), {}×{} register tiles, {} patches by {} filters a task{}",
                     winograd.down.outputs(), winograd.across.outputs(), tiling.tile.rows,
                     tiling.tile.columns, nominal(tiling.tiles), tiling.columns,
                     tiling.in_phases ? ", in phases" : "");
}

Answer choose(const Fusion &whole) {
  if (!whole.anchor || class_of(whole.anchor->op) != OpClass::contraction) {
    return not_for(whole);
  }
  const bool is_grouped = !is_gemm(*whole.anchor);
  if (!runs_in_tiles(*whole.kernel, *whole.anchor, whole.target)) {
    return "its groups are too narrow for tiles";
  }
  const bool is_winograd = whole.anchor->attributes.contains("winograd");
  const Fusion fusion = is_grouped ? by_groups(whole) : is_winograd ? by_images(whole) : whole;
  const auto packing = has_codes(*whole.anchor) ? std::nullopt : instruction_of(fusion);
  const int panel = tile_of(packing, fusion.target, fusion.extents[0]).columns;
  const auto choice_of = [&](const auto &tiling, const std::string &variant, double efficiency,
                             int64_t band_unit) {
    return Choice{.variant = variant,
                  .microseconds = roofline(fusion, efficiency),
                  .tiling = tiling,
                  .loops = fusion.loops,
                  .panel_columns = straddles_groups(fusion, panel) ? 1 : panel,
                  .band_unit = band_unit};
  };
  if (!is_winograd) {
    const GemmTiling tiling = gemm_tiling(fusion);
    const bool is_of_bytes = tiling.instruction && tiling.instruction->operands == ElementType::i8;
    return choice_of(tiling, describe(tiling), is_of_bytes ? 1.4 : 0.85, 1);
  }
  const WinogradTiling tiling = winograd_tiling(fusion);
  const Winograd winograd(*fusion.anchor);
  // The transforms take about as long as the products. Its filters have more rows than those.
  const double gain = 0.55 * winograd.rows() * winograd.outputs() / winograd.products();
  const bool has_bands = !tiling.in_phases && fusion.extents[1].constant();
  const Dim unit = fusion.extents[2] == 1 ? tiling.pixels : tiling.images;
  return choice_of(tiling, describe(tiling, winograd), gain, has_bands ? unit.evaluate({}) : 0);
}

}  // namespace

const KernelFamily gemm_family = {.name = "gemm",
                                  .choose = choose,
                                  .lower = lower_contraction,
                                  .prepare = pack_weights,
                                  .looks_up = looks_up_matrices};

}  // namespace frit::cpu
