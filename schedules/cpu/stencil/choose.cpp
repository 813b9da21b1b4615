#include "schedules/cpu/stencil/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/rewrite.h"
#include "kernel/strides.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cpu/gemm/register_tile.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// A vector of filters should read one channel, a run of channels, or those of whole groups.
int lanes_for(const Fusion &fusion) {
  const int filters = at_most(fusion.extents[0], Range::unbounded);
  const int lanes =
      static_cast<int>(std::bit_floor<unsigned>(at_most(filters, vector_lanes(fusion.target))));
  const auto width = static_cast<int>(filters / fusion.anchor.value().integer("groups"));
  const int shared = std::gcd(width, lanes);
  const bool takes_whole_groups = shared == width && filters % lanes == 0;
  return shared >= 4 && !takes_whole_groups ? shared : lanes;
}

// As many pixels as hide the latency of their sums, and best a number that divides the line.
int pixels_for(int width) {
  for (const int pixels : {8, 7, 6, 5, 4}) {
    if (width % pixels == 0) {
      return pixels;
    }
  }
  return std::min(width, 7);
}

// A small image has too few lines to share out, and the products beside it share out their
// columns. So it is cut into blocks of filters.
int filter_block_for(const Fusion &fusion, int lanes) {
  const Dim &filters = fusion.extents[0];
  for (const int vectors : {4, 3, 2}) {
    if (always_at_most(fusion.extents[1], 128) &&
        always_divides(int64_t{vectors} * lanes, filters)) {
      return vectors * lanes;
    }
  }
  return at_most(filters, Range::unbounded);
}

// A GEMM's tile of one vector of filters would load as often as it multiplies.
bool has_narrow_groups(const Graph &graph, const Node &convolution, const Target &target) {
  constexpr int64_t most_terms = 4096;  // or else a band would outgrow the cache
  const Shape &filters = graph[convolution.operands[1]].shape;
  if (!is_gemm(convolution) && filters.rbegin()[1] == 1) {
    return true;
  }
  if (graph[convolution.operands[0]].type != ElementType::f32 ||
      stored_type(target.precision) != ElementType::f32 || convolution.rank() < 4 ||
      !static_extents(filters) || element_count(filters) == 0) {
    return false;
  }
  const int lanes = vector_lanes(target);
  // Its lines share their loads only if the window has several.
  return always_at_most(filters.back() / convolution.dim("groups"), lanes) &&
         always_at_most(element_count(filters) / filters.back(), most_terms) &&
         filters.rbegin()[3] != 1 && convolution.dims("strides").back() == 1 &&
         4 * nominal(convolution.shape.rbegin()[1]) >= 3 * lanes;
}

// Its loops are then the result's own axes, so that it can be stored in any layout.
Graph prepare(const Graph &graph, const Machine &machine, Joining /*joining*/) {
  return rewrite(graph, [&](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    if (!runs_by_planes(result, node, machine.target)) {
      return std::nullopt;
    }
    node.attributes["direct"] = Dim(1);
    return result.add(std::move(node));
  });
}

// The sums of some filters of a group, by some lines, leave registers for those lines' pixels.
void tile_filters(StencilTiling &tiling, int group_width, int height, const Target &target) {
  const int sums = vector_lanes(target) == 8 ? 9 : 23;
  tiling.group_width = group_width;
  tiling.filters = sums / 3;
  while (group_width % tiling.filters != 0) {
    --tiling.filters;
  }
  if (tiling.filters > 1) {
    tiling.lines = std::min({height, sums / tiling.filters, 4});
  }
}

StencilTiling planar_tiling(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  const Shape &window = anchor.op == Op::pool ? anchor.dims("window") : fusion.window;
  const int width = at_most(fusion.extents[1], task_elements);
  StencilTiling tiling{
      .lanes = std::min<int>(std::bit_ceil<unsigned>(width), vector_lanes(fusion.target)),
      .unrolls_taps = always_at_most(window.rbegin()[window.size() > 1 ? 1 : 0], 11),
      .lines = 1,
      .band = 1};
  if (window.size() > 1) {
    const int height = at_most(fusion.extents[2], task_elements);
    tiling.lines = pixels_for(height);
    if (anchor.op == Op::convolution) {
      const Dim filters = fusion.extents[0] / anchor.dim("groups");
      tile_filters(tiling, at_most(filters, Range::unbounded), height, fusion.target);
    }
    tiling.band =
        tiling.lines * at_most(ceil_divide(fusion.extents[2], tiling.lines),
                               task_elements / 2 / width / tiling.lines / tiling.group_width);
    // With no stride, neighbouring lines share their loads instead.
    tiling.by_columns = anchor.op == Op::pool && anchor.dims("strides").rbegin()[1] != 1;
  }
  return tiling;
}

StencilTiling tiling_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  if (anchor.attributes.contains("direct")) {
    return planar_tiling(fusion);
  }
  if (anchor.op == Op::pool) {
    return {.lanes = element_lanes(fusion),
            .unrolls_taps = always_at_most(element_count(anchor.dims("window")), 25)};
  }
  const int64_t width = anchor.shape.rbegin()[1].constant().value_or(0);
  if (width == 0) {
    return {.lanes = element_lanes(fusion)};
  }
  const int lanes = lanes_for(fusion);
  return {.lanes = lanes,
          .pixels = pixels_for(static_cast<int>(width)),
          .filter_block = filter_block_for(fusion, lanes),
          .unrolls_taps = always_at_most(fusion.window.back(), 11)};
}

std::string describe(const StencilTiling &tiling) {
  if (tiling.lines > 0) {
    return fmt::format("planar, {} lines by {} pixels{} in registers", tiling.lines, tiling.lanes,
                       tiling.filters > 1 ? fmt::format(" by {} filters", tiling.filters) : "");
  }
  return tiling.pixels > 0 ? fmt::format("{} pixels by {} filters in registers, {} filters a task",
                                         tiling.pixels, tiling.lanes, tiling.filter_block)
                           : fmt::format("vectors of {} channels", tiling.lanes);
}

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  return reduce_long_windows(graph, node);
}

Answer choose(const Fusion &fusion) {
  if (fusion.has(Op::convolution) && runs_in_tiles(*fusion.kernel, *fusion.anchor, fusion.target)) {
    return "it is a GEMM";
  }
  if (!fusion.has(Op::pool) && !fusion.has(Op::convolution)) {
    return not_for(fusion);
  }
  const StencilTiling tiling = tiling_for(fusion);
  const int64_t line = at_most(fusion.anchor->shape.rbegin()[1], Range::unbounded);
  return Choice{.variant = describe(tiling),
                .microseconds = roofline(fusion, 0.5),
                .tiling = tiling,
                .band_unit = tiling.lines > 0    ? 0
                             : tiling.pixels > 0 ? line
                                                 : 1};
}

}  // namespace

bool runs_by_planes(const Graph &graph, const Node &node, const Target &target) {
  return (node.op == Op::pool ||
          (node.op == Op::convolution && has_narrow_groups(graph, node, target))) &&
         !node.attributes.contains("schedule") &&
         always_at_most(vector_lanes(target) / 4, node.shape.rbegin()[1]) &&
         is_planar(graph, node.operands[0]);
}

const KernelFamily stencil_family = {
    .name = "stencil", .choose = choose, .lower = lower, .prepare = prepare};

}  // namespace frit::cpu
