#include "planner/precision/rounding.h"

#include <algorithm>

#include "ir/compose.h"

namespace frit {
namespace {

constexpr Value no_reader = -1;
constexpr Value several_readers = -2;

bool passes_on(const Node &node) {
  return node.op == Op::reindex || (is_unrounded(node) && !is_half(node.type));
}

// What only passes a value on is looked through, and the caller counts as several.
std::vector<Value> only_readers(const Graph &graph) {
  std::vector<Value> readers(graph.size(), no_reader);
  for (const Value result : graph.results()) {
    readers[result] = several_readers;
  }
  for (Value value = graph.size(); value-- > 0;) {
    const Value reader = passes_on(graph[value]) ? readers[value] : value;
    for (const Value operand : graph[value].operands) {
      const bool agrees = readers[operand] == no_reader || readers[operand] == reader;
      readers[operand] = agrees ? reader : several_readers;
    }
  }
  return readers;
}

// Whether a change in an operand's last digits can change its result by more.
bool is_discontinuous(Op op) {
  return info_of(op).types == OpTypes::compared || is_conversion(op) || is_user_layer(op) ||
         op == Op::floor || op == Op::ceil || op == Op::round || op == Op::remainder ||
         op == Op::power || op == Op::argsort;
}

// Whether it can leave the narrow range of float16.
bool may_overflow(const Node &node) {
  const Op op = node.op;
  return op == Op::add || op == Op::subtract || op == Op::multiply || op == Op::divide ||
         op == Op::power || op == Op::exp || op == Op::scan || is_user_layer(op) ||
         is_unrounded(node) || class_of(op) == OpClass::reduction ||
         class_of(op) == OpClass::contraction;
}

// A contraction with its bias is one step in the source, as is a norm with its scale and shift.
bool is_inside_layer(const Graph &graph, const Node &node, const Node &reader) {
  const auto is_norm = [&](Value operand) {
    return class_of(graph[view_of(graph, operand).source].op) == OpClass::row;
  };
  return reader.op == Op::add &&
         (class_of(node.op) == OpClass::contraction || is_unrounded(node) ||
          (node.op == Op::multiply && std::ranges::any_of(node.operands, is_norm)));
}

}  // namespace

std::vector<bool> rounded_values(const Graph &graph) {
  const std::vector<Value> readers = only_readers(graph);
  std::vector<bool> rounded(graph.size());
  std::vector<bool> has_extra_digits(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    const auto has_extra = [&](Value operand) { return has_extra_digits[operand]; };
    if (!is_half(node.type) || class_of(node.op) == OpClass::source ||
        (is_conversion(node.op) && !is_unrounded(node)) ||
        (only_selects(node) && std::ranges::none_of(node.operands, has_extra))) {
      continue;
    }
    const Value reader = readers[value];
    rounded[value] =
        node.op != Op::reindex && (reader < 0 || is_discontinuous(graph[reader].op) ||
                                   (node.type == ElementType::f16 && may_overflow(node) &&
                                    !is_inside_layer(graph, node, graph[reader])));
    has_extra_digits[value] = !rounded[value];
  }
  return rounded;
}

bool only_selects(const Node &node) {
  const auto picks = [](Op op) { return op == Op::minimum || op == Op::maximum; };
  if (node.op == Op::reduce || node.op == Op::pool || node.op == Op::scan) {
    return picks(op_named(node.text("combine")).value());
  }
  return class_of(node.op) == OpClass::view || class_of(node.op) == OpClass::indexing ||
         picks(node.op) || node.op == Op::copy || node.op == Op::select || node.op == Op::check ||
         node.op == Op::negate || node.op == Op::abs;
}

}  // namespace frit
