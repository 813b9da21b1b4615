#include "planner/fusion/choose_layouts.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/strides.h"

namespace frit {
namespace {

// Whether each of the view's axes would have a stride, were its source's elements at `position`.
bool is_strided(const Graph &graph, Value view, const Dim &position) {
  const Shape &shape = graph[view].shape;
  const Dim address = position.substitute(view_of(graph, view).indices);
  return strides_of(address - address.substitute(Indices(shape.size())), shape).has_value();
}

// The loop along which a kernel's vectors run. A stencil's follow those of its image.
size_t fast_loop(const Graph &graph, const Node &leader, const Loops &loops) {
  const bool is_stencil = leader.op == Op::pool || leader.attributes.contains("direct");
  return loops.extents.size() - (is_stencil && is_planar(graph, leader.operands[0]) ? 2 : 1);
}

// With other readers, a view's layout must leave every one of them strided.
std::optional<Value> best_view(const Graph &graph, Value output, const std::vector<Value> &users,
                               const Node &leader) {
  const Loops loops = loops_of(leader);
  std::vector<Value> views = users;
  std::erase_if(views, [&](Value user) { return graph[user].op != Op::reindex; });
  const auto suits_all = [&](Value image) {
    const Dim position = store_position(graph, image).value();
    return std::ranges::all_of(views,
                               [&](Value view) { return is_strided(graph, view, position); });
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

}  // namespace

void choose_layouts(const Graph &graph, Grouping &grouping) {
  const auto users = graph.users();
  std::vector<Value> results = graph.results();
  std::ranges::sort(results);
  const auto takes_any_layout = [&](Value user) {
    return graph[user].op == Op::reindex || class_of(graph[user].op) == OpClass::map;
  };
  for (const FusedGroup &group : grouping.groups) {
    for (const Value output : group.outputs) {
      if (!std::ranges::all_of(users[output], takes_any_layout) ||
          std::ranges::binary_search(results, output)) {
        continue;
      }
      const Node &leader = graph[group.anchor.value_or(output)];
      if (const auto view = best_view(graph, output, users[output], leader)) {
        grouping.layouts.emplace(output, *view);
      }
    }
  }
}

}  // namespace frit
