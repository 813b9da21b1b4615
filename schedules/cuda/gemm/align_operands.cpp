#include "schedules/cuda/gemm/align_operands.h"

#include <algorithm>
#include <bit>
#include <map>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/machine.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/mma/plain_operands.h"

namespace frit::cuda {
namespace {

Value padded(Graph &graph, Value value, Shape before, Shape after) {
  const Shape none(before.size());
  if (before == none && after == none) {
    return value;
  }
  return graph.add(Op::pad, {value, filled(graph, graph[value].type, {}, 0)},
                   {{"before", std::move(before)}, {"after", std::move(after)}});
}

Value rounded_up(Graph &graph, Value value, size_t axis, int run) {
  const Shape shape = graph[value].shape;
  Shape after(shape.size());
  // TMA is twice as slow on runs that straddle lines of the cache.
  const auto channels = static_cast<uint64_t>(shape[axis].evaluate({}));
  const auto multiple =
      std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(channels)), run, 8 * run);
  after[axis] = ceil_divide(shape[axis], multiple) * multiple - shape[axis];
  return padded(graph, value, Shape(shape.size()), after);
}

// Moves the taps of the position axes from `first` on into the channels.
Value with_taps_from(Graph &graph, Node node, size_t first, int run) {
  const Shape filters = graph[node.operands[1]].shape;
  const size_t axes = filters.size() - 2;
  Shape before(axes + 2);
  Shape after(axes + 2);
  Shape shape = graph[node.operands[0]].shape;
  for (size_t axis = first; axis < axes; ++axis) {
    before[axis + 1] = node.dims("before")[axis];
    after[axis + 1] = node.dims("after")[axis];
    shape[axis + 1] = node.shape[axis + 1];
  }
  const Shape taps = {filters.begin() + static_cast<ptrdiff_t>(first), filters.end() - 1};
  shape.back() = element_count(taps);

  Indices indices = axes_of(shape);
  const Indices parts = unflatten(indices.back(), taps);
  indices.back() = parts.back();
  Shape window = filters;
  window[axes] = shape.back();
  for (size_t axis = first; axis < axes; ++axis) {
    indices[axis + 1] = indices[axis + 1] * node.dims("strides")[axis] +
                        parts[axis - first] * node.dims("dilations")[axis];
    window[axis] = 1;
  }
  for (const std::string key : {"strides", "dilations", "before", "after"}) {
    Shape values = node.dims(key);
    std::fill(values.begin() + static_cast<ptrdiff_t>(first), values.end(),
              key == "before" || key == "after" ? 0 : 1);
    node.attributes[key] = values;
  }
  const Value image =
      reindex(graph, padded(graph, node.operands[0], before, after), shape, indices);
  node.operands = {graph.add(Op::copy, {rounded_up(graph, image, axes + 1, run)}, {}, node.layer),
                   rounded_up(graph, reshape(graph, node.operands[1], window), axes, run)};
  return graph.add(std::move(node));
}

std::optional<Value> align_convolution(Graph &graph, const Node &node, int run) {
  const Shape filters = graph[node.operands[1]].shape;
  if (node.integer("groups") > 1 || node.rank() < 3 || !always_at_most(filters.rbegin()[1], 15)) {
    return std::nullopt;
  }
  size_t first = filters.size() - 3;
  while (first > 0 && always_at_most(filters[first - 1], node.dims("strides")[first - 1])) {
    --first;
  }
  return with_taps_from(graph, node, first, run);
}

std::optional<Value> align_matmul(Graph &graph, Node node, ElementType operands) {
  const int run = piece_of(operands);
  const auto [left, right] = std::pair(node.operands[0], node.operands[1]);
  const int64_t depth = graph[right].shape[0].evaluate({});
  const Node &source = graph[view_of(graph, left).source];
  const bool is_large = nominal(element_count(node.shape) * depth) > 1e8;
  if (depth % run != 0 && depth > 4 * run && !node.attributes.contains("epsilon")) {
    node.operands = {rounded_up(graph, left, 1, run), rounded_up(graph, right, 0, run)};
  } else if (is_large && source.op == Op::input && source.type != operands) {
    node.operands[0] = graph.add(Op::copy, {left}, {}, node.layer);
  }
  return graph.add(std::move(node));
}

// A backward pass multiplies by the gradient of a layer's result, and then by its transpose. Where
// that has an odd number of columns, as for most vocabularies, both products read one padded copy.
class GradientAligner {
 public:
  std::optional<Value> align(Graph &graph, Node node, int run) {
    const Value left = node.operands[0];
    const Shape shape = graph[left].shape;
    const auto [source, indices] = view_of(graph, left);
    if (node.attributes.contains("epsilon") || indices.empty() ||
        nominal(element_count(node.shape) * shape[1]) < 1e8) {
      return std::nullopt;
    }
    const bool is_transposed = indices.back().uses_axis(0) && !indices.back().uses_axis(1);
    const int64_t dense = shape[is_transposed ? 0 : 1].constant().value_or(0);
    if (dense % run == 0 || dense <= 4 * run) {
      return std::nullopt;
    }
    if (!is_transposed) {
      node.operands = {with_whole_rows(graph, left, run),
                       rounded_up(graph, node.operands[1], 0, run)};
      return graph.add(std::move(node));
    }
    const Value rows = with_whole_rows(graph, transpose(graph, left, {1, 0}), run);
    node.operands[0] = transpose(graph, rows, {1, 0});
    return slice(graph, graph.add(node.op, node.operands, node.attributes, node.layer), 0, 0,
                 dense);
  }

 private:
  Value with_whole_rows(Graph &graph, Value matrix, int run) {
    const auto [source, indices] = view_of(graph, matrix);
    const std::pair key(source, text_of(graph[matrix].shape) + text_of(indices));
    if (!copies_.contains(key)) {
      copies_[key] = rounded_up(graph, matrix, 1, run);
    }
    return copies_.at(key);
  }

  std::map<std::pair<Value, std::string>, Value> copies_;
};

}  // namespace

Graph align_operands(const Graph &graph, const Target &target) {
  if (!is_hopper(target)) {
    return graph;
  }
  const std::vector<bool> known = known_at_load(graph);
  GradientAligner gradients;
  return rewrite(
      graph, [&](Graph &result, const Node &node, Value original) -> std::optional<Value> {
        if (class_of(node.op) != OpClass::contraction || node.attributes.contains("schedule") ||
            element_count(result[node.operands[0]].shape).range().min == 0) {
          return std::nullopt;
        }
        const auto instruction = gemm_instruction(result, node, target);
        if (!instruction) {
          return std::nullopt;
        }
        const int run = piece_of(instruction->operands);
        if (node.op == Op::convolution) {
          return align_convolution(result, node, run);
        }
        if (node.rank() != 2) {
          return std::nullopt;
        }
        const bool has_weights = known[graph[original].operands[1]];
        return has_weights ? align_matmul(result, node, instruction->operands)
                           : gradients.align(result, node, run);
      });
}

}  // namespace frit::cuda
