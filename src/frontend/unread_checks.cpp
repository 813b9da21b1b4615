#include "frontend/unread_checks.h"

#include <algorithm>
#include <map>
#include <vector>

#include "frontend/layers.h"
#include "ir/compose.h"

namespace frit {
namespace {

enum class Need : uint8_t { none, part, whole };

// The checks, and the gathers and scatters at indices that the caller gives. Other indices are
// checked already, or are an importer's own, which it clamps.
std::vector<Value> fallible_nodes(Builder &builder, Value first) {
  const Graph &graph = builder.graph();
  std::vector<bool> is_given(graph.size());
  std::vector<Value> fallible;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    const bool passes_on = !is_anchor(node.op) && node.op != Op::check && node.op != Op::minimum &&
                           node.op != Op::maximum &&
                           std::ranges::any_of(node.operands, [&](Value x) { return is_given[x]; });
    is_given[value] =
        is_integer(node.type) && (passes_on || node.op == Op::input || node.op == Op::state ||
                                  class_of(node.op) == OpClass::control);
    const bool indexes = node.op == Op::gather || node.op == Op::scatter;
    if (node.op == Op::check || (indexes && is_given[node.operands[1]])) {
      fallible.push_back(value);
    }
  }
  std::erase_if(fallible, [&](Value value) {
    const auto covers = [&](const auto &range) {
      return range.first <= value && value < range.second;
    };
    return value < first || std::ranges::any_of(builder.notes().settled, covers);
  });
  return fallible;
}

bool shows_every_element(const Graph &graph, Value view) {
  const auto [source, indices] = view_of(graph, view);
  const Shape shape = unrepeated_shape(graph, view);
  return invert(substitute(indices, axes_of(shape)), shape, graph[source].shape).has_value();
}

bool reads_whole_operand(const Graph &graph, Value value, size_t position) {
  switch (graph[value].op) {
    case Op::reindex:
      return shows_every_element(graph, value);
    case Op::select:
      return position == 0;
    case Op::gather:
      return position == 1;
    default:
      return true;
  }
}

// How much of each value the results need. An anchor that is needed at all is computed whole.
std::vector<Need> needs_of(const Graph &graph, Value first, const std::vector<Value> &results) {
  std::vector<Need> needs(graph.size());
  for (const Value result : results) {
    needs[result] = Need::whole;
  }
  for (Value value = graph.size(); value-- > first;) {
    const Node &node = graph[value];
    if (needs[value] == Need::none || element_count(node.shape) == 0) {
      needs[value] = Need::none;
      continue;
    }
    needs[value] = is_anchor(node.op) ? Need::whole : needs[value];
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const bool is_whole =
          needs[value] == Need::whole && reads_whole_operand(graph, value, position);
      Need &need = needs[node.operands[position]];
      need = std::max(need, is_whole ? Need::whole : Need::part);
    }
  }
  return needs;
}

// One boolean: whether the node meets no fault.
Array passes(Builder &builder, const Node &node) {
  const Shape shape = unrepeated_shape(builder.graph(), node.operands[1]);
  Array elements = reindex(builder.array(node.operands[1]), shape, axes_of(shape));
  if (node.op != Op::check) {
    const Array extent =
        builder.iota({}, builder.array(node.operands[0]).extent(node.integer("axis")));
    elements = less_equal(-extent, elements) & less(elements, extent);
  }
  return element_count(shape) == 1
             ? reshape(elements, {})
             : reduce(Op::minimum, reshape(elements, {element_count(shape)}), {0});
}

// The smallest output that is never empty. If there is none, every result.
std::vector<NamedValue *> carriers_of(Graph &graph) {
  std::vector<NamedValue *> all;
  NamedValue *smallest = nullptr;
  const auto size_of = [&](const NamedValue &output) {
    return element_count(graph[output.value].shape).range();
  };
  for (NamedValue &output : graph.outputs) {
    all.push_back(&output);
    if (size_of(output).min > 0 &&
        (smallest == nullptr || size_of(output).max < size_of(*smallest).max)) {
      smallest = &output;
    }
  }
  for (NamedValue &update : graph.updates) {
    all.push_back(&update);
  }
  return smallest != nullptr ? std::vector{smallest} : all;
}

std::map<Fault, Array> unread_conditions(Builder &builder, const std::vector<Value> &fallible,
                                         const std::vector<Value> &results) {
  const Graph &graph = builder.graph();
  const std::vector<Need> needs = needs_of(graph, fallible.front(), results);
  std::map<Fault, Array> conditions;
  for (const Value value : fallible) {
    if (needs[value] == Need::whole) {
      continue;
    }
    const Node node = graph[value];
    const Fault fault = node.op == Op::check ? fault_named(node.text("fault")) : Fault::index;
    const Array condition = builder.layer(node.layer, [&] { return passes(builder, node); });
    if (const auto [found, is_new] = conditions.emplace(fault, condition); !is_new) {
      found->second = found->second & condition;
    }
  }
  return conditions;
}

}  // namespace

void keep_unread_checks(Builder &builder) {
  Graph &graph = builder.graph();
  const std::vector<Value> fallible = fallible_nodes(builder, 0);
  if (fallible.empty()) {
    return;
  }
  for (const auto &[fault, condition] : unread_conditions(builder, fallible, graph.results())) {
    for (NamedValue *result : carriers_of(graph)) {
      result->value = check(builder.array(result->value), condition, fault).value();
    }
  }
}

std::optional<Array> keep_unread_checks(Builder &builder, Value first,
                                        const std::vector<Array> &results) {
  const std::vector<Value> fallible = fallible_nodes(builder, first);
  if (fallible.empty()) {
    return std::nullopt;
  }
  std::vector<Value> values(results.size());
  std::ranges::transform(results, values.begin(), &Array::value);
  Array has_passed = builder.filled(ElementType::boolean, {}, 1);
  for (const auto &[fault, condition] : unread_conditions(builder, fallible, values)) {
    has_passed = check(has_passed, condition, fault);
  }
  return has_passed;
}

}  // namespace frit
