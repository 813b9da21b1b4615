#include "passes/sink_views.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/stored_copy.h"
#include "passes/read_in_order.h"

namespace frit {
namespace {

constexpr Value no_anchor = -1;

// Whether its layout matters more than a launch.
bool is_large(const Node &node) {
  return !always_at_most(element_count(node.shape), 1 << 16);
}

// Of a view whose source lies along another axis than its last: the order that puts that one last.
std::optional<std::vector<int>> order_in_memory(const Graph &graph, Value view) {
  const Shape &shape = graph[view].shape;
  const Indices indices = view_of(graph, view).indices;
  if (indices.empty() || shape.size() < 3) {
    return std::nullopt;
  }
  const Indices axes = axes_of(shape);
  int fastest = 0;
  while (fastest < std::ssize(axes) && (!indices.back().uses_axis(fastest) ||
                                        (indices.back() - axes[fastest]).uses_axis(fastest))) {
    ++fastest;
  }
  if (fastest + 1 >= std::ssize(axes) || shape[fastest] == 1) {
    return std::nullopt;
  }
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + fastest, order.begin() + fastest + 1, order.end());
  return order;
}

// Whether a view repeats its source's elements as a resize does, and is no broadcast.
bool enlarges(const Graph &graph, Value view) {
  const Shape &shape = graph[view].shape;
  return unrepeated_shape(graph, view) == shape &&
         !always_at_most(element_count(shape),
                         element_count(graph[view_of(graph, view).source].shape));
}

// The same view, of a copy that lies as the view does, if it lengthens that copy's lines.
Value turned_while_small(Graph &graph, Value value) {
  const auto order = order_in_memory(graph, value);
  if (!order || !enlarges(graph, value)) {
    return value;
  }
  const Shape shape = graph[value].shape;
  const View view = view_of(graph, value);
  const std::vector<int> back = inverse_of(*order);
  if (view.indices.size() != shape.size() ||
      always_at_most(shape.back(), graph[view.source].shape[back.back()])) {
    return value;
  }
  Indices indices;
  for (const int axis : back) {
    indices.push_back(view.indices[axis]);
  }
  return reindex(graph, stored_copy(graph, transpose(graph, view.source, back)), shape, indices);
}

class Sinker {
 public:
  explicit Sinker(const Graph &graph)
      : original_(graph), at_load_(known_at_load(graph)), in_order_(read_in_order(graph)) {}

  std::optional<Value> operator()(Graph &graph, const Node &node, Value original) {
    if (node.op == Op::reindex) {
      const Value view = reindex(graph, node.operands[0], node.shape, node.dims("indices"));
      return in_order_[original] && !at_load_[original] ? turned_while_small(graph, view) : view;
    }
    // What runs at load can share no kernel with what runs in a call.
    if (at_load_[original]) {
      return std::nullopt;
    }
    if (is_anchor(node.op)) {
      return node.op == Op::reduce ? sink_past_reduction(graph, node) : add_anchor(graph, node);
    }
    if (class_of(node.op) == OpClass::map && !is_stored_copy(node)) {
      return sink(graph, node);
    }
    if (node.op == Op::gather && !at_load_[original_[original].operands[0]]) {
      return sink_past_gather(graph, node, in_order_[original]);
    }
    return node.op == Op::concat ? sink_past_concat(graph, node) : std::nullopt;
  }

 private:
  Value anchor_of(Value value) const {
    const auto found = anchors_.find(value);
    return found == anchors_.end() ? no_anchor : found->second;
  }

  Value add_anchor(Graph &graph, const Node &node) {
    const Value value = graph.add(node);
    anchors_[value] = value;
    return value;
  }

  // A large result lies as its operand does.
  Value sink_past_reduction(Graph &graph, Node node) {
    auto order = order_in_memory(graph, node.operands[0]);
    if (!order || !is_large(node) || node.attributes.size() > 1) {
      return add_anchor(graph, node);
    }
    std::swap(order->back(), order->rbegin()[1]);
    node.operands[0] = transpose(graph, node.operands[0], *order);
    node.shape = graph[node.operands[0]].shape;
    node.shape.pop_back();
    order->pop_back();
    return transpose(graph, add_anchor(graph, node), inverse_of(*order));
  }

  Value add_map(Graph &graph, const Node &node) {
    Value anchor = no_anchor;
    for (const Value operand : node.operands) {
      anchor = std::max(anchor, anchor_of(operand));
    }
    const Value value = graph.add(node);
    anchors_[value] = anchor;
    return value;
  }

  // Only the latest anchor can take the map as its epilogue: the others have run by then.
  Value sink(Graph &graph, const Node &node) {
    const auto anchor_behind = [&](Value operand) {
      return anchor_of(graph[operand].op == Op::reindex ? graph[operand].operands[0] : operand);
    };
    std::vector<Value> candidates = node.operands;
    std::ranges::sort(candidates, std::greater(), [&](Value operand) {
      return std::tuple(anchor_behind(operand), graph[operand].op != Op::reindex, operand);
    });
    for (const Value operand : candidates) {
      if (graph[operand].op != Op::reindex || anchor_behind(operand) == no_anchor) {
        break;
      }
      const View view = view_of(graph, operand);
      const Shape shape = graph[view.source].shape;
      if (const auto inverse = invert(view.indices, node.shape, shape)) {
        Node moved = node;
        moved.shape = shape;
        for (Value &other : moved.operands) {
          other = other == operand ? view.source : reindex(graph, other, shape, *inverse);
        }
        return reindex(graph, add_map(graph, moved), node.shape, view.indices);
      }
    }
    for (const Value operand : candidates) {
      const auto order = order_in_memory(graph, operand);
      const Value source = view_of(graph, operand).source;
      const Value anchor = graph[source].op == Op::input ? source : anchor_behind(operand);
      if (order && anchor != no_anchor && unrepeated_shape(graph, operand) == node.shape &&
          (enlarges(graph, operand) || (anchor == source && is_large(node)))) {
        Node moved = node;
        for (Value &other : moved.operands) {
          other = transpose(graph, other, *order);
        }
        moved.shape = graph[moved.operands[0]].shape;
        const Value value = graph.add(moved);
        anchors_[value] = anchor;
        return transpose(graph, value, inverse_of(*order));
      }
    }
    return add_map(graph, node);
  }

  // Parts whose axes all lie in one order are joined as they lie.
  std::optional<Value> sink_past_concat(Graph &graph, Node node) {
    const auto order_of = [&](Value part) {
      const auto permutation = permutation_of(graph, part);
      return permutation ? inverse_of(*permutation) : order_in_memory(graph, part);
    };
    const auto order = order_of(node.operands[0]);
    if (!order) {
      return std::nullopt;
    }
    Value anchor = no_anchor;
    for (Value &part : node.operands) {
      const Value source = view_of(graph, part).source;
      if (source == part || anchor_of(source) == no_anchor || order_of(part) != order) {
        return std::nullopt;
      }
      anchor = std::max(anchor, anchor_of(source));
      part = transpose(graph, part, *order);
    }
    const std::vector<int> back = inverse_of(*order);
    const Value joined = graph.add(Op::concat, node.operands,
                                   {{"axis", Dim(back[node.integer("axis")])}}, node.layer);
    anchors_[joined] = anchor;
    return transpose(graph, joined, back);
  }

  // Whole slices, as a resize takes, are gathered as they lie, unless that would leave a larger
  // tensor to transpose.
  std::optional<Value> sink_past_gather(Graph &graph, const Node &node, bool is_read_in_order) {
    const auto axis = node.integer("axis");
    const Node data = graph[node.operands[0]];
    const Value view = data.op == Op::cast ? data.operands[0] : node.operands[0];
    const auto order = order_in_memory(graph, view);
    if (!order || element_count(unrepeated_shape(graph, node.operands[1])) != node.shape[axis]) {
      return std::nullopt;
    }
    if (is_read_in_order && !always_at_most(node.shape[axis], data.shape[axis])) {
      return graph.add(Op::gather, {stored_copy(graph, node.operands[0]), node.operands[1]},
                       node.attributes, node.layer);
    }
    const std::vector<int> back = inverse_of(*order);
    const Value gathered =
        graph.add(Op::gather,
                  {cast(graph, transpose(graph, view, *order), data.type, data.layer),
                   transpose(graph, node.operands[1], *order)},
                  {{"axis", Dim(back[axis])}}, node.layer);
    const Value source = view_of(graph, view).source;
    anchors_[gathered] = anchor_of(source) == no_anchor ? source : anchor_of(source);
    return transpose(graph, gathered, back);
  }

  const Graph &original_;
  std::vector<bool> at_load_;
  std::vector<bool> in_order_;
  // For an anchor or a chain of maps in the new graph, the latest anchor that it comes from.
  std::unordered_map<Value, Value> anchors_;
};

}  // namespace

Graph sink_views(const Graph &graph) {
  return rewrite(graph, Sinker(graph));
}

}  // namespace frit
