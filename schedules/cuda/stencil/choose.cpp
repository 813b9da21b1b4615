#include "schedules/cuda/stencil/choose.h"

#include <fmt/core.h>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/strides.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

// Whether a pixel takes so few products that a GEMM's tiles would be nearly empty.
bool is_thin(const Graph &graph, const Node &convolution) {
  constexpr int most_products = 64;
  const Dim products = element_count(graph[convolution.operands[1]].shape);
  return convolution.rank() > 2 && products != 0 && always_at_most(products, most_products);
}

// Its loops are then the result's own axes, so that it can be stored in any layout.
Graph prepare(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  return rewrite(graph, [](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    if (node.op != Op::convolution || node.attributes.contains("schedule") ||
        node.attributes.contains("wide") ||
        (is_gemm(node) ? !is_thin(result, node) : has_wide_groups(result, node))) {
      return std::nullopt;
    }
    node.attributes["direct"] = Dim(1);
    return result.add(std::move(node));
  });
}

// Filters that are not packed would be gathered an element at a time, for each few pixels.
double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  if (!anchor.attributes.contains("direct") ||
      !group.members.contains(view_of(graph, anchor.operands[1]).source)) {
    return 0;
  }
  const Shape &filters = graph[anchor.operands[1]].shape;
  const Dim products =
      element_count(anchor.shape) * element_count({filters.begin(), filters.end() - 1});
  return 8 * nominal(products) / machine.additions_per_microsecond;
}

int greatest_divisor(const Dim &extent, int limit) {
  while (!always_divides(limit, extent)) {
    --limit;
  }
  return limit;
}

StencilTiling tiling_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  const Operand &image = fusion.operands[0];
  const Shape &window = anchor.op == Op::pool ? anchor.dims("window") : fusion.window;
  const int64_t taps = at_most(element_count(window), Range::unbounded);
  const Dim &channels = fusion.extents[0];
  const int last = anchor.rank() - 1;

  StencilTiling tiling;
  const bool has_planes =
      image.main_address && fastest_axis(*image.main_address, image.shape).value_or(last) != last;
  // Threads that took the channels of a short pixel would read a small part of each line.
  tiling.is_by_pixels = has_planes || always_at_most(max(image.shape.back(), channels), 24);
  tiling.slide_axis = tiling.is_by_pixels && window.size() > 1 ? 1 : 0;
  // Only then does a vector of results read a vector of channels.
  const bool is_depthwise =
      image.shape.back() == channels && (anchor.op == Op::pool || anchor.dim("groups") == channels);
  const bool is_wide = anchor.op != Op::pool && is_depthwise && !tiling.is_by_pixels && taps >= 25;
  if (!has_planes) {
    // Registers are better spent on pixels than on a longer vector, the more so in a wide window.
    const int vector = fusion.parameter("vector", is_wide ? 2 : 4, {4, 2, 8});
    tiling.vector = vector_length(channels, std::min(vector, vector_bytes / bytes_of(image.type)));
    tiling.channel_threads = greatest_divisor(channels / tiling.vector, warp_threads);
  } else if (window.size() == 1 || fusion.extents[2] == 1) {
    // A line has no second axis to slide along, so a thread takes a pixel of several channels.
    tiling.vector = vector_length(channels, fusion.parameter("vector", {8, 2, 4}));
  }
  const auto along = [&](const Shape &values) {
    return at_most(values.rbegin()[tiling.slide_axis], Range::unbounded);
  };
  const int stride = along(anchor.dims("strides"));
  const int reach = (along(window) - 1) * along(anchor.dims("dilations")) + 1;
  if (!tiling.is_by_pixels || window.size() > 1) {
    // Each pixel more saves loads, until too few threads are left to fill the card.
    const double threads = nominal(element_count(fusion.extents)) / tiling.vector;
    int pixels = std::min(32 / tiling.vector / stride, 16);
    // A warp reads whole lines of the cache anyway, and short threads keep more of them coming.
    if (tiling.is_by_pixels && stride > 1 &&
        (anchor.op == Op::pool || always_at_most(warp_threads, fusion.extents[1]))) {
      pixels = std::min(pixels, 4);
    }
    while (pixels > 1 && threads < pixels * 256.0 * fusion.machine->cores) {
      pixels /= 2;
    }
    pixels = fusion.parameter("pixels", std::max(pixels, 1), {1, 2, 4, 8, 16});
    tiling.pixels = even_tile(fusion.extents[1 + tiling.slide_axis], pixels);
  }
  if (along(window) <= (is_wide ? 31 : 15)) {
    const int span = (tiling.pixels - 1) * stride + reach;
    const bool shares_loads = is_depthwise && span < tiling.pixels * along(window);
    tiling.staged = shares_loads ? span : 0;
    const int unrolled = fusion.parameter("unrolled", taps <= (is_wide ? 49 : 9) ? 2 : 1, {1, 2});
    tiling.unrolled_axes = std::min(unrolled, static_cast<int>(window.size()));
  }
  tiling.threads = fusion.parameter("threads", {128, 64, 256});
  return tiling;
}

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  return reduce_long_windows(graph, node);
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::pool) && !fusion.has(Op::convolution)) {
    return not_for(fusion);
  }
  const Node &anchor = fusion.anchor.value();
  if (anchor.op == Op::convolution && !anchor.attributes.contains("direct")) {
    if (fusion.is_users && !is_gemm(anchor)) {
      return Choice{"a user's schedule", roofline(fusion), StencilTiling{}};
    }
    return "it is a matrix product";
  }
  const StencilTiling tiling = tiling_for(fusion);
  return Choice{fmt::format("{} pixels by {} channels a thread", tiling.pixels, tiling.vector),
                roofline(fusion, 0.6), tiling};
}

}  // namespace

const KernelFamily stencil_family = {.name = "stencil",
                                     .choose = choose,
                                     .lower = lower,
                                     .prepare = prepare,
                                     .prologue_cost = prologue_cost};

}  // namespace frit::cuda
