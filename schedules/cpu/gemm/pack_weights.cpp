#include "schedules/cpu/gemm/pack_weights.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"
#include "kernel/fusion.h"
#include "kernel/layout.h"
#include "kernel/strides.h"
#include "schedules/any/packing.h"
#include "schedules/cpu/gemm/register_tile.h"
#include "schedules/cpu/gemm/winograd.h"

namespace frit::cpu {
namespace {

// The least input that could overflow in the transforms. If a few weights are far above the rest it
// is 0, since the transform of a filter would lose its other taps beside such a one.
Value input_limit(Graph &graph, Value taps) {
  const Shape shape = graph[taps].shape;
  const auto map = [&](Op op, Value left, double right) {
    return graph.add(op, {left, filled(graph, graph[left].type, graph[left].shape, right)});
  };
  const auto fold = [&](const std::string &combine, Value matrix) {
    const Attributes how = {{"combine", combine}};
    return graph.add(Op::reduce, {graph.add(Op::reduce, {matrix}, how)}, how);
  };
  const Value sizes = graph.add(Op::abs, {taps});
  const Value greatest = fold("maximum", sizes);
  const Value is_far_below =
      graph.add(Op::less, {map(Op::multiply, sizes, 4096), broadcast(graph, greatest, shape)});
  // Of the weights that are not 0, one in 1,024 must be near the greatest.
  const auto number = [&](double value) { return filled(graph, ElementType::f32, shape, value); };
  const Value against = graph.add(Op::select, {map(Op::equal, sizes, 0), number(0), number(1)});
  const Value votes = fold("add", graph.add(Op::select, {is_far_below, against, number(-1024)}));
  const Value limit = graph.add(
      Op::divide, {filled(graph, ElementType::f32, {}, 1e30), map(Op::maximum, greatest, 1)});
  // A NaN among the weights makes the limit 0 too, as does one that the transform could overflow.
  const Value is_even =
      graph.add(Op::bit_and, {map(Op::less_equal, votes, 0), map(Op::less, greatest, 1e30)});
  return graph.add(Op::select, {is_even, limit, filled(graph, ElementType::f32, {}, 0)});
}

Value transformed(Graph &graph, Value filters, const Winograd &winograd) {
  std::vector<double> both_axes;
  for (const auto &row : winograd.transform) {
    for (const auto &column : winograd.transform) {
      for (const double vertical : row) {
        for (const double horizontal : column) {
          both_axes.push_back(vertical * horizontal);
        }
      }
    }
  }
  const int64_t points = winograd.points();
  constexpr int64_t taps = int64_t{Winograd::window} * Winograd::window;
  const Shape shape = graph[filters].shape;
  const Value matrix =
      constant(graph, Tensor::of_reals(ElementType::f32, {points * points, taps}, both_axes));
  const Value dense = graph.add(Op::copy, {reshape(graph, filters, {taps, shape[2] * shape[3]})});
  const Value limit = broadcast(graph, input_limit(graph, dense), {1, shape[2] * shape[3]});
  const Value rows = graph.add(Op::concat, {graph.add(Op::matmul, {matrix, dense}), dense, limit},
                               {{"axis", Dim(0)}});
  return reshape(graph, rows, {winograd.rows(), 1, shape[2], shape[3]});
}

// Where each axis of a transposed value comes from in its source, if it is one.
std::optional<std::vector<int>> permutation_of(const Graph &graph, Value value) {
  const auto [source, indices] = view_of(graph, value);
  const Shape &shape = graph[value].shape;
  const Indices axes = axes_of(shape);
  std::vector<int> permutation;
  for (size_t axis = 0; axis < shape.size() && indices.size() == shape.size(); ++axis) {
    for (int from = 0; from < std::ssize(indices); ++from) {
      if (indices[from] == axes[axis] && graph[source].shape[from] == shape[axis] &&
          std::ranges::count(permutation, from) == 0) {
        permutation.push_back(from);
        break;
      }
    }
  }
  return permutation.size() == shape.size() ? std::optional(permutation) : std::nullopt;
}

// A transposed image of a few channels is padded as it lies, since a patch is read an element at a
// time anyway. Of more, each element would be in a line of the cache of its own.
void pad_in_memory(Graph &graph, Node &convolution) {
  const Shape none(convolution.rank() - 2);
  if (convolution.dims("before") == none && convolution.dims("after") == none) {
    return;
  }
  Value image = convolution.operands[0];
  const bool is_deep = always_at_most(32, graph[convolution.operands[1]].shape.rbegin()[1]);
  const auto permutation = is_deep ? std::nullopt : permutation_of(graph, image);
  if (permutation) {
    image = view_of(graph, image).source;
  }
  Shape before(convolution.rank());
  Shape after(convolution.rank());
  for (size_t axis = 0; axis < none.size(); ++axis) {
    const size_t from = permutation ? permutation->at(axis + 1) : axis + 1;
    before[from] = convolution.dims("before")[axis];
    after[from] = convolution.dims("after")[axis];
    if (!always_at_most(0, before[from]) || !always_at_most(0, after[from])) {
      return;
    }
  }
  image = padded(graph, image, before, after, convolution.layer);
  convolution.operands[0] = permutation ? transpose(graph, image, *permutation) : image;
  convolution.attributes["before"] = convolution.attributes["after"] = none;
}

// A pair must not straddle two taps of a window.
bool takes_pairs(const Graph &graph, const Node &contraction, const Target &target) {
  return allows_dot_products(contraction.type, target) &&
         !contraction.attributes.contains("schedule") &&
         !contraction.attributes.contains("winograd") &&
         always_divides(2, graph[contraction.operands[1]].shape.rbegin()[1]);
}

Value add_product(Graph &graph, Node contraction, bool has_weights, const Target &target) {
  const bool is_convolution = contraction.op == Op::convolution;
  const Dim groups = is_convolution ? contraction.dim("groups") : 1;
  const bool has_tiles = groups == 1 || has_wide_groups(graph, contraction, target);
  const bool is_settled =
      contraction.attributes.contains("winograd") || contraction.attributes.contains("schedule");
  if (is_convolution && has_tiles && !is_settled) {
    const Shape ones = {1, 1};
    const bool is_plain = has_weights && groups == 1 && contraction.type == ElementType::f32 &&
                          contraction.dims("strides") == ones &&
                          contraction.dims("dilations") == ones;
    const Shape filters = graph[contraction.operands[1]].shape;
    if (const int size = is_plain ? winograd_size(contraction.shape, filters, target) : 0) {
      // Its transforms run in vectors of channels.
      contraction.operands[0] = channels_last(graph, contraction.operands[0]);
      contraction.attributes["winograd"] = Dim(size);
      contraction.operands[1] = transformed(graph, contraction.operands[1], Winograd(size));
    } else {
      pad_in_memory(graph, contraction);
    }
  }
  if (has_weights) {
    const Shape shape = graph[contraction.operands[1]].shape;
    const Value matrix = reshape(graph, contraction.operands[1],
                                 {element_count(shape) / shape.back(), shape.back()});
    const Value packed =
        has_tiles
            ? through_panels(graph, matrix, register_tile(target, shape.back() / groups).columns,
                             takes_pairs(graph, contraction, target) ? 2 : 1)
            : graph.add(Op::copy, {matrix});
    contraction.operands[1] = reshape(graph, packed, shape);
  }
  return graph.add(std::move(contraction));
}

// Whether a convolution's tile, to store a result with its channels first, would write more lines
// of one set of the L1 cache than that holds.
bool would_thrash(const Graph &graph, Value result) {
  constexpr int64_t set_stride = 1024;
  constexpr int64_t ways = 8;
  Value source = view_of(graph, result).source;
  const auto strides = graph[source].rank() > 2
                           ? store_strides(graph, result, as_matrix(graph[source].shape))
                           : std::nullopt;
  while (class_of(graph[source].op) == OpClass::map) {
    source = std::ranges::max(graph[source].operands, {}, [&](Value operand) {
      return graph[operand].op == Op::reindex ? -1 : operand;
    });
  }
  return strides && graph[source].op == Op::convolution && is_gemm(graph[source]) &&
         at_most(graph[source].shape.back(), 64) *
                 std::gcd(strides->back().constant().value_or(1), set_stride) >
             ways * set_stride;
}

}  // namespace

Value channels_last(Graph &graph, Value image) {
  // What is computed with its channels first may be stored so, wherever it was read from.
  const auto [source, indices] = view_of(graph, image);
  const bool is_transposed = fastest_axis(flatten(indices, graph[source].shape),
                                          graph[image].shape) != graph[image].rank() - 1;
  return is_transposed || is_planar(graph, image) ? stored_copy(graph, image) : image;
}

int winograd_size(const Shape &result, const Shape &filters, const Target &target) {
  const auto sides = static_extents({result[1], result[2]});
  const auto is_deep = [](const Dim &extent) {
    return always_divides(16, extent) && always_at_most(32, extent);
  };
  // In 16 bits the transforms would lose too much, and printed C++ does not unroll them.
  if (target.as_cpp || stored_type(target.precision) != ElementType::f32 || !sides ||
      filters[0] != Winograd::window || filters[1] != Winograd::window || !is_deep(filters[2]) ||
      !is_deep(filters[3])) {
    return 0;
  }
  // With fewer tiles than this, the time goes to reading the larger weights.
  constexpr int64_t fewest_tiles = 25;
  int best = 0;
  int64_t least = sides->front() * sides->back() * 11 / 2;  // of the 9 products a pixel
  for (const int size : {4, 2}) {
    const int64_t tiles = ((sides->front() - 1) / size + 1) * ((sides->back() - 1) / size + 1);
    const int64_t products = tiles * (size + 2) * (size + 2);
    if (std::ranges::min(*sides) >= size && products < least &&
        always_at_most(fewest_tiles, tiles * max(result[0], 1))) {
      best = size;
      least = products;
    }
  }
  return best;
}

Graph pack_weights(const Graph &graph, const Machine &machine, bool /*may_join_layers*/) {
  Graph packed = pack_contractions(graph, [&](Graph &result, Node contraction, bool has_weights) {
    return add_product(result, std::move(contraction), has_weights, machine.target);
  });
  for (auto &[name, result] : packed.outputs) {
    result = would_thrash(packed, result) ? packed.add(Op::copy, {result}) : result;
  }
  return packed;
}

}  // namespace frit::cpu
