#include "schedules/any/packing.h"

#include <algorithm>
#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

// In the panels that a user's schedule asked for.
Value as_scheduled(Graph &graph, Value matrix, const Node &contraction) {
  const int64_t width = contraction.integer("panel_width");
  if (contraction.text("panel_axis") == "n") {
    return through_panels(graph, matrix, width);
  }
  return transpose(graph, through_panels(graph, transpose(graph, matrix, {1, 0}), width), {1, 0});
}

}  // namespace

Value through_panels(Graph &graph, Value matrix, int64_t width, int64_t run) {
  const Shape shape = graph[matrix].shape;
  const Dim panels = ceil_divide(shape[1], width);
  matrix = padded(graph, matrix, {0, 0}, {0, panels * width - shape[1]});
  const Value split = reshape(graph, matrix, {shape[0] / run, run, panels, width});
  const Value ordered = transpose(graph, split, {2, 0, 3, 1});
  const Value packed =
      graph.add(Op::copy, {reshape(graph, ordered, {panels, shape[0] / run, width * run})});
  const Indices axes = axes_of(shape);
  return reindex(graph, packed, shape,
                 {axes[1] / width, axes[0] / run, axes[1] % width * run + axes[0] % run});
}

bool is_packable(const Graph &graph, Value right, const std::vector<bool> &known) {
  const Shape &shape = graph[right].shape;
  const Shape own = unrepeated_shape(graph, right);
  return known[right] && element_count(shape) != 0 &&
         std::equal(shape.begin(), shape.end() - 2, own.begin());
}

Graph pack_contractions(const Graph &graph, const Packer &pack) {
  const std::vector<bool> known = known_at_load(graph);
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (class_of(node.op) != OpClass::contraction || known[original]) {
      return std::nullopt;
    }
    const Value right = graph[original].operands[1];
    const Shape &shape = graph[right].shape;
    const bool has_weights = is_packable(graph, right, known);
    if (!node.attributes.contains("panel_width")) {
      return pack(result, std::move(node), has_weights);
    }
    if (has_weights && !is_batched(node)) {
      const Value matrix =
          reshape(result, node.operands[1], {element_count(shape) / shape.back(), shape.back()});
      node.operands[1] = reshape(result, as_scheduled(result, matrix, node), shape);
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit
