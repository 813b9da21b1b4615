#include "schedules/cpu/gemm/schedule_tiles.h"
#include "schedules/cpu/gemm/winograd.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

// One vector of a tile at a time, through both axes of a transform.
void schedule_transform(Func whole, Func half, const Var &x, const Var &y, int width, int height,
                        int lanes) {
  const Var vector;
  const Var lane = whole.args()[0];
  whole.bound(x, 0, width).bound(y, 0, height).never_partition_all();
  whole.split(lane, vector, lane, lanes, TailStrategy::RoundUp).reorder(lane, y, x, vector);
  whole.vectorize(lane).unroll(x).unroll(y);
  half.compute_at(whole, vector).vectorize(half.args()[0]).unroll(x).unroll(y);
}

void schedule_products(const Group &group, const WinogradTiling &tiling, const LoopLevel &task) {
  Func product = group.func("product");
  const std::vector<Var> axes = product.args();
  const Var tile_column;
  const Var tile_row;
  const Tile &tile = tiling.tile;
  product.compute_at(task)
      .tile(axes[0], axes[1], tile_column, tile_row, axes[0], axes[1], tile.columns, tile.rows,
            TailStrategy::RoundUp)
      .never_partition_all();
  unroll_tile(product, product, tile);
  std::vector<Var> shared = {axes[2], axes[3], tile_column};
  if (tiling.in_phases && tiling.keeps_blocks) {
    product.reorder(tile_row, axes[2], axes[3], tile_column, axes[4]);
    shared.push_back(axes[4]);
  } else {
    product.reorder(tile_row, axes[4], axes[2], axes[3], tile_column);
  }
  if (tiling.in_phases) {
    const Var point = fuse_loops(product, shared);
    product.compute_root().parallel(point).never_partition(point);
  }
  const Dim depth = depth_run(group) * Winograd(group.anchor.value()).parts();
  schedule_sum(group, tile, {product, tile_row}, depth, depth);
}

// What finds a tile with special or outlying values, and what sums it directly.
void schedule_mending(const Group &group, const LoopLevel &task, const LoopLevel &tile, int lanes) {
  Func peaks = group.func("peaks");
  peaks.compute_at(task).vectorize(peaks.args()[0]).update().vectorize(peaks.args()[0]);
  Func peak = group.func("peak");
  peak.compute_at(task).update().unroll(peak.rvars()[0]);

  Func direct = group.func("direct");
  const std::vector<Var> axes = direct.args();
  direct.compute_at(tile).vectorize(axes[0], lanes, TailStrategy::RoundUp);
  const std::vector<RVar> step = direct.rvars();
  direct.update()
      .reorder(axes[0], axes[1], axes[2], step[0], step[1], step[2])
      .never_partition_all();
  direct.update().vectorize(axes[0], lanes, TailStrategy::RoundUp).unroll(axes[0]);
  Func taps = group.func("direct_taps");
  taps.compute_at(direct, step[0]).vectorize(axes[0], lanes, TailStrategy::RoundUp);
  Func pixels = group.func("direct_pixels");
  pixels.compute_at(tile).vectorize(pixels.args()[0], lanes, TailStrategy::RoundUp);
  pixels.never_partition_all();
}

void schedule_winograd(Group &group, const WinogradTiling &tiling) {
  const int lanes = tiling.tile.lanes;
  const auto [down, across] = Winograd(group.anchor.value());
  const Var filter = group.axes()[0];
  const Var pixel = group.axes()[1];
  const Var image = group.axes()[2];
  const Var filters;
  const Var block;
  const Var images;
  // Halide cannot bound a quotient by a size that varies, and would then gather the filters.
  const bool varies = !(group.extents[1] * group.extents[2]).constant();
  const std::vector<Var> tasks = varies || (tiling.in_phases && tiling.keeps_blocks)
                                     ? std::vector{filters, block, images}
                                     : std::vector{block, images, filters};
  group.output
      .tile(filter, pixel, filters, block, filter, pixel, tiling.columns, group.size(tiling.pixels),
            TailStrategy::GuardWithIf)
      .split(image, images, image, tiling.images, TailStrategy::GuardWithIf)
      .reorder(filter, pixel, image, tasks[0], tasks[1], tasks[2])
      .vectorize(filter, epilogue_lanes(group, lanes, tiling.columns))
      .never_partition_all();
  const Var task = fuse_loops(group.output, tasks);
  group.output.parallel(task).never_partition(task);

  Func mended = group.func("mended");
  const std::vector<Var> axes = mended.args();
  const Var &tile = axes[3];
  mended.compute_at(group.output, task)
      .bound_extent(axes[4], 1)
      .bound(tile, 0, group.size(tiling.tiles));
  mended.align_bounds(axes[0], tiling.columns).bound_extent(axes[0], tiling.columns);
  schedule_transform(mended, group.func("half_gathered"), axes[1], axes[2], across.outputs(),
                     down.outputs(), lanes);
  schedule_mending(group, {group.output, task}, {mended, tile}, lanes);
  schedule_products(group, tiling, {group.output, task});

  Func spread = group.func("spread");
  spread.compute_at(group.output, task).reorder(axes[1], axes[2], tile);
  spread.bound(tile, 0, group.size(tiling.tiles));
  schedule_transform(spread, group.func("half_spread"), axes[1], axes[2], across.points(),
                     down.points(), lanes);
  if (tiling.in_phases) {
    const Var patch = fuse_loops(spread, {tile, axes[4]});
    spread.compute_root().parallel(patch).never_partition(patch);
  }
}

}  // namespace

Schedule winograd(const Group &group) {
  const auto &tiling = group.tiling<WinogradTiling>();
  const Node &anchor = group.anchor.value();
  const auto [down, across] = Winograd(anchor);
  return {.order = {{"winograd", anchor.dim("winograd").text()},
                    {"window_height", std::to_string(down.taps)},
                    {"window_width", std::to_string(across.taps)},
                    {"block_tiles", std::to_string(tiling.wanted)},
                    {"block_images", std::to_string(tiling.images)},
                    {"panel", std::to_string(tiling.tile.columns)},
                    {"block_filters", std::to_string(tiling.columns)},
                    {"marks_rows", marks_rows(group)}},
          .apply = [tiling](Group &scheduled) { schedule_winograd(scheduled, tiling); },
          .generator = "winograd_convolution"};
}

}  // namespace frit::cpu
