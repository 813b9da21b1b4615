#include "planner/kernel.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/stages.h"

namespace frit {
namespace {

// `inside` where the indices fall within `part`, which starts at `start`, and `outside` elsewhere.
// The part is read at clamped indices, so that the discarded reads stay in bounds. Along `joined`
// it starts and ends at multiples of `run`, and only whole runs are clamped, which stay dense.
Value place(Graph &graph, Value part, const Shape &start, Value outside, size_t joined = 0,
            int64_t run = 1) {
  const Shape shape = graph[outside].shape;
  const Shape extents = graph[part].shape;
  if (element_count(extents) == 0) {
    return outside;
  }
  Indices indices = axes_of(shape);
  std::optional<Value> inside;
  const auto position = [&](const Dim &value) {
    return graph.add({Op::iota, ElementType::i32, shape, {}, {{"value", value}}});
  };
  const auto require = [&](const Dim &low, const Dim &high) {
    if (!always_at_most(low, high)) {
      const Value holds = graph.add(Op::less_equal, {position(low), position(high)});
      inside = inside ? graph.add(Op::bit_and, {*inside, holds}) : holds;
    }
  };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t unit = axis == joined ? run : 1;
    const Dim index = indices[axis] / unit - start[axis] / unit;
    const Dim last = extents[axis] / unit - 1;
    require(0, index);
    require(index, last);
    indices[axis] = (last == 0 ? 0 : max(min(index, last), 0)) * unit + indices[axis] % unit;
  }
  const Value read = reindex(graph, part, shape, indices);
  return inside ? graph.add(Op::select, {*inside, read, outside}) : read;
}

// The longest run that divides each part of a concat, if it is a vector or more. Any axis may be
// the dense one in memory, as channels are.
int64_t common_run(const Graph &graph, const Node &concat) {
  constexpr int64_t shortest = 16;
  int64_t run = 0;
  for (const Value part : concat.operands) {
    run = std::gcd(run, graph[part].shape[concat.integer("axis")].constant().value_or(1));
  }
  return run % shortest == 0 && run > 0 ? run : 1;
}

Value spell_concat(Graph &graph, const Node &node) {
  const auto axis = node.integer("axis");
  Value joined = filled(graph, node.type, node.shape, 0);
  const int64_t run = common_run(graph, node);
  Shape start(node.shape.size());
  for (const Value part : node.operands) {
    joined = place(graph, part, start, joined, axis, run);
    start[axis] = start[axis] + graph[part].shape[axis];
  }
  return joined;
}

class Extractor {
 public:
  Extractor(const Graph &model, const FusedGroup &group, const Storage &storage)
      : model_(model), group_(group), storage_(storage) {}

  Kernel extract() {
    for (const Value output : group_.outputs) {
      graph().outputs.push_back(
          {port_name(output, graph().outputs.size()), as_stored(output, compute(output))});
    }
    graph() = remove_dead_code(graph());
    return std::move(kernel_);
  }

 private:
  Graph &graph() { return kernel_.graph; }

  std::string port_name(Value value, size_t position) const {
    return name_of(KernelPort{!storage_.unaligned.contains(value), storage_.fixed.contains(value)},
                   position);
  }

  Value as_stored(Value original, Value value) {
    value = cast(graph(), value, storage_.types[original]);
    // The copy tells the view that is stored through from a view that is read.
    value = graph()[value].op == Op::reindex ? graph().add(Op::copy, {value}) : value;
    const Node &image = model_[storage_.image_of(original)];
    if (image.attributes.contains("gaps")) {
      return graph().add(view_with_gaps(graph(), value, image.shape));
    }
    return image.op == Op::reindex ? reindex(graph(), value, image.shape, image.dims("indices"))
                                   : value;
  }

  Value as_loaded(Value original, Value stored) {
    const Node &node = model_[original];
    const Value image = storage_.image_of(original);
    const Value wide = cast(graph(), stored, node.type);
    const auto position = image == original ? std::nullopt : store_position(model_, image);
    return position ? reindex(graph(), wide, node.shape, unflatten(*position, model_[image].shape))
                    : wide;
  }

  Value compute(Value value) {
    if (!copies_.contains(value)) {
      Value copy = group_.reads.contains(value) ? read(value) : spell(model_[value]);
      if (group_.per_tile.contains(value)) {
        copy = as_loaded(value, per_tile(graph(), as_stored(value, copy)));
      }
      copies_.emplace(value, copy);
    }
    return copies_.at(value);
  }

  // A value as its readers see it, which is the same in this kernel as through memory.
  Value operand_for(Value value) {
    const Node &node = model_[value];
    const bool is_narrowed =
        storage_.types[value] != node.type && std::ranges::count(group_.outputs, value) > 0;
    if (group_.reads.contains(value) || group_.per_tile.contains(value) ||
        !(is_narrowed || storage_.rounded[value])) {
      return compute(value);
    }
    if (!roundings_.contains(value)) {
      // Even a cast to the type that a value has already rounds it.
      const Value narrow =
          graph().add({Op::cast, storage_.types[value], node.shape, {compute(value)}});
      roundings_.emplace(value, cast(graph(), narrow, node.type));
    }
    return roundings_.at(value);
  }

  Value read(Value value) {
    const Node &node = model_[value];
    const Shape &shape = model_[storage_.image_of(value)].shape;
    Attributes attributes = {{"name", port_name(value, kernel_.inputs.size())}};
    if (node.attributes.contains("listed")) {
      attributes["listed"] = Dim(1);
    }
    kernel_.inputs.push_back(value);
    return as_loaded(value, graph().add({Op::input, storage_.types[value], shape, {}, attributes}));
  }

  Value spell(Node node) {
    node.layer.clear();
    for (size_t index = 0; index < node.operands.size(); ++index) {
      Value &operand = node.operands[index];
      const bool is_in_place = node.op == Op::scatter && index == 0;
      operand = is_in_place ? filled(graph(), node.type, node.shape, 0) : operand_for(operand);
    }
    switch (node.op) {
      case Op::reindex:
        return reindex(graph(), node.operands[0], node.shape, node.dims("indices"));
      case Op::pad:
        return place(graph(), node.operands[0], node.dims("before"),
                     broadcast(graph(), node.operands[1], node.shape));
      case Op::concat:
        return spell_concat(graph(), node);
      default:
        return graph().add(std::move(node));
    }
  }

  const Graph &model_;
  const FusedGroup &group_;
  const Storage &storage_;
  Kernel kernel_;
  std::map<Value, Value> copies_;
  std::map<Value, Value> roundings_;
};

}  // namespace

Kernel extract_kernel(const Graph &graph, const FusedGroup &group, const Storage &storage) {
  return Extractor(graph, group, storage).extract();
}

Graph copy_kernel(ElementType type, const Shape &shape) {
  Graph graph;
  const Value input = graph.add({Op::input, type, shape, {}, {{"name", "0"}}});
  graph.outputs.push_back({"0", graph.add(Op::copy, {input})});
  return graph;
}

}  // namespace frit
