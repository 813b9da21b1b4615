#include "passes/recognise_softmax.h"

#include "passes/access.h"

namespace frit {
namespace {

// The softmax's operand and axes.
std::optional<Fold> match(const Access &root) {
  const Shape &shape = root.node().shape;
  const auto quotient = quotient_of(root);
  if (!quotient || !quotient->dividend.is(Op::exp)) {
    return std::nullopt;
  }
  const auto sum = fold_of(quotient->divisor, "add", shape);
  const Access shifted = quotient->dividend.operand(0);
  if (!sum || sum->operand != quotient->dividend || !shifted.is(Op::subtract)) {
    return std::nullopt;
  }
  auto greatest = fold_of(shifted.operand(1), "maximum", shape);
  if (!greatest || greatest->operand != shifted.operand(0) || greatest->axes != sum->axes) {
    return std::nullopt;
  }
  return greatest;
}

}  // namespace

Graph recognise_softmax(const Graph &graph) {
  return replace_matches(graph, [&](Rebuilder &rebuilder, Value value) -> std::optional<Value> {
    const Node &node = graph[value];
    const auto rows = class_of(node.op) == OpClass::map ? match({graph, value}) : std::nullopt;
    if (!rows) {
      return std::nullopt;
    }
    return build_row_op(rebuilder, node, *rows, Op::softmax);
  });
}

}  // namespace frit
