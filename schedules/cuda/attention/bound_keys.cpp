#include "schedules/cuda/attention/bound_keys.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/compose.h"
#include "ir/key_bounds.h"
#include "ir/rewrite.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

bool is_cache(const Graph &graph, Value keys) {
  while (graph[keys].op == Op::reindex || graph[keys].op == Op::cast ||
         graph[keys].op == Op::copy) {
    keys = graph[keys].operands[0];
  }
  return graph[keys].op == Op::state || graph[keys].op == Op::scatter;
}

// The kernels for a few queries look at the mask before they read keys, which will do if it is
// short.
bool skips_unaided(const Node &attention, const Dim &keys, const Target &target) {
  const Dim &queries = attention.shape.rbegin()[1];
  return runs_in_halves(attention, attention.type, target) && queries.constant() &&
         always_at_most(queries, 8) && always_at_most(keys, 2048);
}

// The mask's shape, without the rows that only repeat others.
Shape distinct_rows(const Graph &graph, Value mask) {
  Shape shape = graph[mask].shape;
  const Indices indices = view_of(graph, mask).indices;
  for (int axis = 0; axis + 1 < std::ssize(shape); ++axis) {
    shape[axis] = varies_along(indices, axis) ? shape[axis] : min(shape[axis], 1);
  }
  return shape;
}

bool repays_search(const Graph &graph, const Node &attention, int64_t readers,
                   const Target &target) {
  constexpr int64_t widest_block = 128;
  const Value mask = attention.operands[3];
  const Shape &scores = graph[mask].shape;
  if (always_at_most(scores.back(), widest_block) ||
      skips_unaided(attention, scores.back(), target)) {
    return false;
  }
  // What each head has of its own is a bias, which seldom hides a key.
  const Shape rows = distinct_rows(graph, mask);
  const double reuse = rows.size() > 3 && rows.rbegin()[2] != 1
                           ? std::max(32 / static_cast<double>(readers), 4.0)
                           : 4;
  return is_cache(graph, attention.operands[1]) ||
         (!always_at_most(scores.rbegin()[1], 8) &&
          reuse * nominal(element_count(rows)) <= nominal(element_count(scores)));
}

class Search {
 public:
  Search(Graph &graph, Value mask, std::string layer)
      : graph_(graph), mask_(mask), layer_(std::move(layer)), rows_(distinct_rows(graph, mask)) {}

  Value bounds() {
    Value found = of_rows();
    const size_t axis = rows_.size() - 2;
    Shape shape = graph_[mask_].shape;
    shape.back() = 2;
    shape[axis] = ceil_divide(shape[axis], bounded_queries);
    if (varies_along(view_of(graph_, mask_).indices, static_cast<int>(axis))) {
      // The last row stands in for those that a strip lacks.
      Shape strips = graph_[found].shape;
      strips[axis] = shape[axis];
      strips.push_back(min(rows_[axis], bounded_queries));
      Indices indices = axes_of(strips);
      indices[axis] = min(indices[axis] * bounded_queries + indices.back(), rows_[axis] - 1);
      indices.pop_back();
      found = greatest(reindex(graph_, found, strips, indices));
    }
    Indices indices = axes_of(shape);
    for (size_t each = 0; each <= axis; ++each) {
      indices[each] = graph_[found].shape[each] == shape[each] ? indices[each] : 0;
    }
    return reindex(graph_, found, shape, indices);
  }

 private:
  Value add(Op op, std::vector<Value> operands) {
    return graph_.add(op, std::move(operands), {}, layer_);
  }

  Value greatest(Value rows) { return reduced(graph_, rows, "maximum", layer_); }

  Value number(Shape shape, const Dim &value) {
    return iota(graph_, ElementType::i32, std::move(shape), value);
  }

  // Both bounds of each row. A huge finite mask hides a key only if its query sees another. A query
  // that sees nothing still takes in a block, and finds that out.
  Value of_rows() {
    constexpr double huge = -1e30;
    const Dim keys = rows_.back();
    Shape shape = rows_;
    shape.insert(shape.end() - 1, 2);
    Indices indices = axes_of(shape);
    const Dim key = indices.back();
    const Dim bound = indices.rbegin()[1];
    indices.erase(indices.end() - 2);
    const Value mask =
        cast(graph_, reindex(graph_, mask_, shape, indices), ElementType::f32, layer_);
    const auto compare = [&](Op op, double value) {
      return add(op, {mask, filled(graph_, ElementType::f32, shape, value)});
    };
    const Value hidden =
        add(Op::select, {compare(Op::equal, -HUGE_VAL), number(shape, 1), number(shape, keys)});
    const Value seen =
        add(Op::select, {compare(Op::less, huge), hidden, number(shape, keys + key + 1)});
    const Value biased =
        add(Op::select, {compare(Op::equal, 0), number(shape, 0), number(shape, keys - key)});
    const Value is_seen =
        add(Op::equal, {number(shape, bound), number(shape, static_cast<int>(KeyBound::seen))});
    const Value found = greatest(add(Op::select, {is_seen, seen, biased}));
    const Value all = number(graph_[found].shape, keys);
    return add(Op::select, {add(Op::less, {all, found}), add(Op::subtract, {found, all}), found});
  }

  Graph &graph_;
  Value mask_;
  std::string layer_;
  Shape rows_;
};

}  // namespace

Graph bound_keys(const Graph &graph, const Target &target) {
  std::map<Value, Value> bounds;  // by mask
  const auto users = graph.users();
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (node.op != Op::attention || node.operands.size() != 4 ||
        !repays_search(result, node, std::ssize(users[graph[original].operands[3]]), target)) {
      return std::nullopt;
    }
    const Value mask = node.operands[3];
    if (!bounds.contains(mask)) {
      bounds.emplace(mask, Search(result, mask, node.layer).bounds());
    }
    node.operands.push_back(bounds.at(mask));
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
