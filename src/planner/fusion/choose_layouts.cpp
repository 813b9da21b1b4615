#include "planner/fusion/choose_layouts.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/strides.h"
#include "kernel/strip_sums.h"

namespace frit {
namespace {

bool is_stencil(const Node &leader) {
  return leader.op == Op::pool || leader.attributes.contains("direct");
}

// Its kernel reads far more than it writes, and another layout might cut its loops short.
bool is_first_stage(const Node &node) {
  return is_strip_sum(node) || (node.op == Op::reduce && node.attributes.contains("partial"));
}

// The loop along which a kernel's vectors run. A stencil's follow those of its image.
size_t fast_loop(const Graph &graph, const Node &leader, const Loops &loops) {
  return loops.extents.size() -
         (is_stencil(leader) && is_planar(graph, leader.operands[0]) ? 2 : 1);
}

// With other readers, a view's layout must leave every one of them strided.
std::optional<Value> best_view(const Graph &graph, Value output, const std::vector<Value> &users,
                               const Node &leader) {
  const Loops loops = loops_of(leader);
  std::vector<Value> views = users;
  std::erase_if(views, [&](Value user) { return graph[user].op != Op::reindex; });
  const auto suits_all = [&](Value image) {
    const Dim position = store_position(graph, image).value();
    return std::ranges::all_of(
        views, [&](Value view) { return view_strides(graph, view, position).has_value(); });
  };
  for (const Value view : views) {
    const auto strides = store_strides(graph, view, loops);
    if (strides && !strides->empty() && strides->at(fast_loop(graph, leader, loops)) == 1 &&
        strides != store_strides(graph, output, loops) &&
        (users.size() == 1 || (suits_all(view) && !suits_all(output)))) {
      return view;
    }
  }
  return std::nullopt;
}

// Where a kernel finds the elements of its anchor's first operand.
Dim operand_address(const Graph &graph, const FusedGroup &group, const Layouts &layouts) {
  const Value operand = graph[group.anchor.value()].operands[0];
  const auto [source, indices] = view_of(graph, operand);
  if (!group.reads.contains(source)) {
    return main_address(graph, operand);
  }
  const Value image = layouts.contains(source) ? layouts.at(source) : source;
  return store_position(graph, image).value().substitute(indices);
}

// Vectors of rows that lie side by side, or of a stencil's pixels, would be scattered as they were
// stored. So such a kernel stores its result in the order of its operand.
std::optional<Value> in_operand_order(Graph &graph, Value output, const FusedGroup &group,
                                      const Layouts &layouts) {
  constexpr double few_elements = 1 << 16;
  const Node leader = graph[group.anchor.value_or(output)];
  if (!(is_stencil(leader) || is_own_row_op(leader)) || leader.attributes.contains("schedule") ||
      graph[output].shape != leader.shape || nominal(element_count(leader.shape)) < few_elements) {
    return std::nullopt;
  }
  const Shape shape = graph[leader.operands[0]].shape;
  const Dim address = operand_address(graph, group, layouts);
  if (fastest_axis(address, shape).value_or(leader.rank() - 1) == leader.rank() - 1) {
    return std::nullopt;
  }
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) {
    const double stride = stride_along(address, shape, axis);
    return std::pair(stride == 0 ? -HUGE_VAL : -stride, axis);
  });
  const Value view = transpose(graph, output, order);
  return view != output ? std::optional(view) : std::nullopt;
}

// A stencil is quick only if its image lies as its family saw it, which is as the map's operand
// does.
std::optional<Value> as_stencil_saw(const Graph &graph, Value map,
                                    const std::vector<std::vector<Value>> &users) {
  const auto is_image = [&](Value reader) { return is_stencil(graph[reader]); };
  if (users[map].size() != 1 || graph[users[map][0]].op != Op::reindex) {
    return std::nullopt;
  }
  const Value view = users[map][0];
  return permutation_of(graph, view) && graph[map].op != Op::copy &&
                 std::ranges::any_of(users[view], is_image) &&
                 fastest_axis(main_address(graph, view), graph[view].shape) ==
                     graph[view].rank() - 1
             ? std::optional(view)
             : std::nullopt;
}

// Their families have lowered the anchors for the layouts that these have. One that goes along rows
// expects a row op's result to lie as its operand does.
std::set<Value> read_by_anchors(const Graph &graph, const std::vector<FusedGroup> &groups) {
  std::set<Value> values;
  std::set<Value> rows;
  for (const FusedGroup &group : groups) {
    if (!group.anchor) {
      continue;
    }
    const Node &anchor = graph[*group.anchor];
    for (const Value read : std::views::keys(group.reads)) {
      if (!rows.contains(read) || (anchor.op != Op::reduce && !is_own_row_op(anchor))) {
        values.insert(read);
      }
    }
    if (is_own_row_op(anchor)) {
      rows.insert(group.outputs.begin(), group.outputs.end());
    }
  }
  return values;
}

}  // namespace

void choose_layouts(Graph &graph, Grouping &grouping) {
  const auto users = graph.users();
  const std::set<Value> fixed = read_by_anchors(graph, grouping.groups);
  std::vector<Value> results = graph.results();
  std::ranges::sort(results);
  const auto takes_any_layout = [&](Value user) {
    return graph[user].op == Op::reindex || class_of(graph[user].op) == OpClass::map;
  };
  for (const FusedGroup &group : grouping.groups) {
    for (const Value output : group.outputs) {
      if (!std::ranges::all_of(users[output], takes_any_layout) || is_first_stage(graph[output]) ||
          std::ranges::binary_search(results, output)) {
        continue;
      }
      const Node leader = graph[group.anchor.value_or(output)];
      auto view = best_view(graph, output, users[output], leader);
      if (!view && !group.anchor && group.outputs.size() == 1) {
        view = as_stencil_saw(graph, output, users);
      }
      if (!view && !fixed.contains(output) && !is_stored_copy(graph[output])) {
        view = in_operand_order(graph, output, group, grouping.layouts);
      }
      if (view) {
        grouping.layouts.emplace(output, *view);
      }
    }
  }
}

}  // namespace frit
