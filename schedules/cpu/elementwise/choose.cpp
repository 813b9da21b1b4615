#include "schedules/cpu/elementwise/choose.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/accesses.h"
#include "kernel/layout.h"
#include "schedules/any/element_order.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

constexpr int fewest_lanes = 4;

// A small tensor that repeats each element a few times along the innermost axis, as a group norm's
// statistics do, would cut that loop into short ones. So the repeats are made first.
std::optional<Value> spread_repeats(Graph &graph, const Node &view, Value /*original*/) {
  constexpr double least_reuse = 64;
  if (view.op != Op::reindex || view.rank() < 2) {
    return std::nullopt;
  }
  const Value value = graph.add(view);
  const Shape shape = unrepeated_shape(graph, value);
  if (nominal(element_count(view.shape)) <= least_reuse * nominal(element_count(shape))) {
    return value;
  }
  const Dim address = flatten(view.dims("indices"), graph[view.operands[0]].shape);
  const Loops loops = factor_axes(shape, {address});
  const int innermost = static_cast<int>(loops.extents.size()) - 1;
  const bool repeats = loops.extents.back() != shape.back() &&
                       !address.substitute(loops.indices).uses_axis(innermost);
  return repeats ? stored_copy(graph, value) : value;
}

Graph prepare(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  return rewrite(graph, spread_repeats);
}

// The last vector of a line then overlaps the one before, so no input may be written over.
bool can_interleave(const Fusion &fusion, const Shape &extents) {
  const int64_t streams = extents.back().constant().value_or(0);
  return extents.size() > 1 && streams > 1 && streams <= fewest_lanes && !fusion.is_multi_tensor &&
         lanes_within(fusion, extents.rbegin()[1]) > streams &&
         std::ranges::count(overwritable_inputs(*fusion.kernel), true) == 0;
}

// A small map that reads where a symbol says is a step of a loop, whose next row may be in memory,
// or in another core's cache. This is how many elements further that lies, or else 0.
int distance_to_next_step(const Fusion &fusion) {
  const Graph &kernel = *fusion.kernel;
  if (!always_at_most(element_count(fusion.extents), task_elements)) {
    return 0;
  }
  SymbolValues sizes;
  for (const auto &[name, range] : kernel.symbols()) {
    sizes[name] = std::clamp<int64_t>(2, range.min, range.max);
  }
  int64_t distance = 0;
  for (const Value value : kernel.nodes_of(Op::reindex)) {
    const Node &view = kernel[value];
    const Dim address = flatten(view.dims("indices"), kernel[view.operands[0]].shape);
    for (const auto &[name, range] : kernel.symbols()) {
      const auto start_at = [&, name = name](int64_t step) {
        SymbolValues own = sizes;
        own[name] = step;
        return address.evaluate(own, std::vector<int64_t>(view.rank()));
      };
      distance = std::max(distance, range.min == 0 ? start_at(1) - start_at(0) : 0);
    }
  }
  return distance <= 4 * task_elements ? static_cast<int>(distance) : 0;
}

Answer choose(const Fusion &fusion) {
  if (fusion.anchor) {
    return not_for(fusion);
  }
  if (fusion.extents.empty() || fusion.is_users || fusion.target.as_cpp ||
      element_count(fusion.extents) == 0) {
    return Choice{"vectors", roofline(fusion), ElementTiling{.lanes = element_lanes(fusion)}};
  }
  const Loops loops = in_result_order(*fusion.kernel, fusion.loops);
  const Dim &row = loops.extents.back();
  if (can_interleave(fusion, loops.extents)) {
    const ElementTiling tiling = {.lanes = lanes_within(fusion, loops.extents.rbegin()[1]),
                                  .interleaves = true};
    return Choice{fmt::format("{} interleaved vectors", row.text()), roofline(fusion), tiling,
                  loops};
  }
  if (const auto loop = transposed_loop(*fusion.kernel, loops)) {
    const std::array tile = {lanes_within(fusion, row), lanes_within(fusion, loops.extents[*loop])};
    if (std::ranges::min(tile) >= fewest_lanes) {
      return Choice{
          fmt::format("transposed in tiles of {}×{}", tile[1], tile[0]), roofline(fusion, 0.7),
          ElementTiling{.lanes = tile[0],
                        .tile = tile,
                        .is_streamed = outgrows_cache(fusion, {row, loops.extents[*loop]})},
          beside_innermost(loops, *loop)};
    }
  }
  return Choice{.variant = "vectors",
                .microseconds = roofline(fusion),
                .tiling = ElementTiling{.lanes = element_lanes(fusion, row),
                                        .next_step = distance_to_next_step(fusion)},
                .loops = loops,
                .band_unit = 1};
}

}  // namespace

const KernelFamily elementwise_family = {
    .name = "elementwise", .choose = choose, .prepare = prepare};

}  // namespace frit::cpu
