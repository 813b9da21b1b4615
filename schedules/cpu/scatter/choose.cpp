#include "schedules/cpu/scatter/choose.h"

#include "ir/compose.h"
#include "schedules/any/scatters.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// Columns are shared out along the last axis alone. So where a scatter combines whole slices of
// several axes, this makes them rows.
std::optional<Value> slices_as_rows(Graph &graph, Node scatter) {
  const auto axis = scatter.integer("axis");
  const Shape whole = scatter.shape;
  const Shape updates = graph[scatter.operands[1]].shape;
  const Shape distinct = unrepeated_shape(graph, scatter.operands[1]);
  const auto slice_of = [&](const Shape &shape) {
    return Shape(shape.begin() + axis + 1, shape.end());
  };
  if (scatter.text("combine") == "replace" || slice_of(whole).size() < 2 ||
      element_count(slice_of(distinct)) != 1 || slice_of(updates) != slice_of(whole) ||
      !static_extents(slice_of(whole))) {
    return std::nullopt;
  }
  const auto flat = [&](Shape shape) {
    shape[axis + 1] = element_count(slice_of(shape));
    shape.resize(axis + 2);
    return shape;
  };
  const Value once = reindex(graph, scatter.operands[1], distinct, axes_of(distinct));
  scatter.operands = {reshape(graph, scatter.operands[0], flat(whole)),
                      broadcast(graph, reshape(graph, once, flat(distinct)), flat(updates)),
                      reshape(graph, scatter.operands[2], flat(updates))};
  scatter.shape = flat(whole);
  return reshape(graph, graph.add(std::move(scatter)), whole);
}

std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  return node.op == Op::scatter && element_count(node.shape) != 0 ? slices_as_rows(graph, node)
                                                                  : std::nullopt;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  return Choice{scatters_rows(fusion) ? "columns a task" : "lines in order",
                roofline(fusion, 0.25)};
}

}  // namespace

bool scatters_rows(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  if (anchor.text("combine") == "replace" || sequential_loop(fusion) == 0 ||
      fusion.extents[0].range().max < 2) {
    return false;
  }
  const std::optional<Dim> &indices = fusion.operands[1].main_address;
  return indices && !indices->uses_axis(anchor.rank() - 1);
}

const KernelFamily scatter_family = {.name = "scatter", .choose = choose, .lower = lower};

}  // namespace frit::cpu
