#include "planner/directives.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/compose.h"
#include "ir/directive.h"
#include "ir/error.h"
#include "ir/rewrite.h"
#include "planner/fusion/describe.h"

namespace frit {
namespace {

using Kind = Directive::Kind;

// Calls `visit` with each directive of these kinds, and puts its line before any error.
template <typename Visit>
void for_each(const Directives &directives, std::initializer_list<Kind> kinds, const Visit &visit) {
  for (const Directive &directive : directives) {
    try {
      if (std::ranges::count(kinds, directive.kind) > 0) {
        visit(directive);
      }
    } catch (const Error &error) {
      const bool has_line = directive.attributes.contains("at");
      fail("{}{}: {}", has_line ? text_in(directive, "at") + ": " : "", name_of(directive.kind),
           error.what());
    }
  }
}

// The nodes that compute a layer in a call. The planner's own copies only borrow its name, as does
// the padding that it lays out for a convolution.
std::set<Value> nodes_of(const Graph &graph, const std::string &layer) {
  const std::vector<bool> known = known_at_load(graph);
  std::set<Value> nodes;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    if (class_of(node.op) > OpClass::view && node.op != Op::copy && !known[value] &&
        covers_layer(node.layer, layer)) {
      nodes.insert(value);
    }
  }
  if (std::ranges::any_of(nodes, [&](Value value) { return is_anchor(graph[value].op); })) {
    std::erase_if(nodes, [&](Value value) { return graph[value].op == Op::pad; });
  }
  return nodes;
}

// Those of all a directive's layers, or none if one of them is missing.
std::set<Value> nodes_of(const Graph &graph, const Directive &directive) {
  std::set<Value> nodes;
  for (const std::string &layer : directive.layers) {
    std::set<Value> own = nodes_of(graph, layer);
    if (own.empty()) {
      return {};
    }
    nodes.merge(own);
  }
  return nodes;
}

// With every node that lies on a path from one of them to another.
std::set<Value> with_those_between(const Graph &graph, const std::set<Value> &nodes) {
  std::vector<bool> follows(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    follows[value] =
        nodes.contains(value) ||
        std::ranges::any_of(graph[value].operands, [&](Value operand) { return follows[operand]; });
  }
  std::set<Value> between = nodes;
  for (Value value = graph.size(); value-- > 0;) {
    for (const Value operand : graph[value].operands) {
      if (between.contains(value) && follows[operand]) {
        between.insert(operand);
      }
    }
  }
  return between;
}

// The nodes of a layer that anything outside it reads.
std::set<Value> results_of(const Graph &graph, const std::set<Value> &nodes) {
  std::set<Value> results;
  for (Value value = 0; value < graph.size(); ++value) {
    for (const Value operand : graph[value].operands) {
      const Value source = view_of(graph, operand).source;
      if (graph[value].op != Op::reindex && !nodes.contains(value) && nodes.contains(source)) {
        results.insert(source);
      }
    }
  }
  return results;
}

bool holds_any(const FusedGroup &group, const std::set<Value> &nodes) {
  return std::ranges::any_of(nodes, [&](Value value) { return group.members.contains(value); });
}

std::string reasons_apart(const Graph &graph, const Grouping &grouping,
                          const std::set<Value> &nodes) {
  const std::set<Value> between = with_those_between(graph, nodes);
  std::string reasons;
  for (const Cut &cut : grouping.cuts) {
    if (between.contains(cut.value) && holds_any(grouping.groups[cut.reader], between)) {
      const Boundary boundary = describe_cut(graph, grouping, cut);
      reasons += fmt::format("\n  {} -> {}: {}", boundary.value, boundary.reader, boundary.reason);
    }
  }
  return reasons.empty() ? " neither reads what the other makes" : reasons;
}

}  // namespace

bool covers_layer(const std::string &layer, const std::string &name) {
  return !name.empty() && (" + " + layer + " + ").find(" + " + name + " + ") != std::string::npos;
}

Graph mark_schedules(const Graph &graph, const Directives &directives, const Target &target) {
  std::map<Value, Attributes> marks;
  for_each(directives, {Kind::schedule}, [&](const Directive &directive) {
    if (backend_named(text_in(directive, "target")) != target.backend) {
      return;
    }
    // Where a layer has an anchor, the rest of it only follows.
    std::set<Value> nodes = nodes_of(graph, directive);
    const auto follows = [&](Value value) { return !is_anchor(graph[value].op); };
    if (!std::ranges::all_of(nodes, follows)) {
      std::erase_if(nodes, follows);
    }
    for (const Value value : nodes) {
      if (graph[value].op == Op::pad || graph[value].op == Op::concat) {
        fail("a {} has no loops to schedule; name a layer beside it", name_of(graph[value].op));
      }
      Attributes &mark = marks[value] = {{"schedule", text_in(directive, "name")}};
      if (directive.attributes.contains("panel_width")) {
        mark["panel_axis"] = text_in(directive, "panel_axis");
        mark["panel_width"] = Dim(std::max<int64_t>(integer_in(directive, "panel_width"), 1));
      }
    }
  });
  if (marks.empty()) {
    return graph;
  }
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    node.attributes.merge(marks[original]);
    return result.add(std::move(node));
  });
}

std::string schedule_named_in(const Graph &kernel) {
  std::set<std::string> names;
  for (Value value = 0; value < kernel.size(); ++value) {
    if (kernel[value].attributes.contains("schedule")) {
      names.insert(kernel[value].text("schedule"));
    }
  }
  if (names.size() > 1) {
    fail("layers that share a kernel have the schedules '{}'; keep one, or put a boundary between",
         fmt::join(names, "' and '"));
  }
  return names.empty() ? "" : *names.begin();
}

void check_layers_exist(const std::vector<Graph> &graphs, const Directives &directives) {
  const auto check = [&](const Directive &directive) {
    for (const std::string &layer : directive.layers) {
      if (std::ranges::all_of(graphs,
                              [&](const Graph &graph) { return nodes_of(graph, layer).empty(); })) {
        fail(
            "no kernel computes a layer '{}': there is none of that name, or no output needs it, "
            "or it was folded into a view, a weight or another layer",
            layer);
      }
    }
    if (std::ranges::all_of(
            graphs, [&](const Graph &graph) { return nodes_of(graph, directive).empty(); })) {
      fail("it must name layers of one entry");
    }
  };
  for_each(directives, {Kind::schedule, Kind::boundary, Kind::fuse, Kind::require_fused}, check);
}

FusionRules fusion_rules(const Graph &graph, const Directives &directives) {
  FusionRules rules;
  for_each(directives, {Kind::boundary}, [&](const Directive &directive) {
    rules.stored.merge(results_of(graph, nodes_of(graph, directive)));
  });
  for_each(directives, {Kind::fuse}, [&](const Directive &directive) {
    rules.together.push_back(with_those_between(graph, nodes_of(graph, directive)));
  });
  return rules;
}

void check_fused(const Graph &graph, const Grouping &grouping, const Directives &directives) {
  for_each(directives, {Kind::fuse, Kind::require_fused}, [&](const Directive &directive) {
    const std::set<Value> nodes = nodes_of(graph, directive);
    const auto holds_all = [&](const FusedGroup &group) {
      return std::ranges::all_of(nodes, [&](Value value) { return group.members.contains(value); });
    };
    if (!nodes.empty() && std::ranges::none_of(grouping.groups, holds_all)) {
      fail("'{}' do not share a kernel:{}", fmt::join(directive.layers, "', '"),
           reasons_apart(graph, grouping, nodes));
    }
  });
}

void check_kernel_count(const EntryPlan &entry, const Directives &directives) {
  for_each(directives, {Kind::require_kernels}, [&](const Directive &directive) {
    const auto launches = entry_launches(entry);
    const int64_t most = integer_in(directive, "most");
    if (std::ssize(launches) <= most) {
      return;
    }
    std::string reasons;
    for (const Launch &launch : launches) {
      for (const Boundary &boundary : launch.boundaries) {
        reasons +=
            fmt::format("\n  {} -> {}: {}", boundary.value, boundary.reader, boundary.reason);
      }
    }
    fail("a call of '{}' launches {} kernels, which is more than {}{}{}", entry.name,
         launches.size(), most, reasons.empty() ? "" : ":", reasons);
  });
}

}  // namespace frit
