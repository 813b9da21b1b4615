#include "passes/fold_scales.h"

#include "ir/compose.h"
#include "passes/channels.h"

namespace frit {
namespace {

// Any other factor may be infinite, which would turn a sum of mixed signs into NaN, or so far from
// 1 that the weights would leave their type's range.
bool is_of_batch_norm(const Access &scale) {
  return scale.is(Op::divide) && scale.operand(1).is(Op::sqrt) && !is_half(scale.node().type);
}

Value build(Rebuilder &rebuilder, const Node &root, Node contraction, const Access &scale,
            const std::optional<ChannelMap> &bias) {
  Graph &graph = rebuilder.graph;
  const Shape channels = {root.shape.back()};
  const Value factors = scale.build(rebuilder, channels);
  const auto scaled = [&](Value value) {
    const Shape shape = graph[value].shape;
    return graph.add(Op::multiply, {value, broadcast(graph, factors, shape)}, {}, root.layer);
  };

  contraction.operands = {rebuilder[contraction.operands[0]],
                          scaled(rebuilder[contraction.operands[1]])};
  const Value result = graph.add(contraction);
  if (!bias) {
    return result;
  }
  const Value addend =
      broadcast(graph, scaled(bias->channels.build(rebuilder, channels)), root.shape);
  return graph.add(Op::add, {result, addend}, {}, contraction.layer);
}

}  // namespace

Graph fold_scales(const Graph &graph) {
  const std::vector<bool> at_load = known_at_load(graph);
  const Readers readers(graph);
  return replace_matches(graph, [&](Rebuilder &rebuilder, Value value) -> std::optional<Value> {
    const auto scale = channel_map_of(graph, value, Op::multiply, at_load);
    if (!scale || at_load[value] || !is_float(graph[value].type) || !readers.only(scale->input)) {
      return std::nullopt;
    }
    const auto bias = channel_map_of(graph, scale->input, Op::add, at_load);
    const Value source = bias ? bias->input : scale->input;
    const Node &contraction = graph[source];
    if (class_of(contraction.op) != OpClass::contraction || !readers.only(source) ||
        !at_load[contraction.operands[1]] || !is_of_batch_norm(scale->channels)) {
      return std::nullopt;
    }
    return build(rebuilder, graph[value], contraction, scale->channels, bias);
  });
}

}  // namespace frit
