#include "schedules/any/quantized.h"

#include <algorithm>
#include <cmath>

#include "kernel/accesses.h"

namespace frit {
namespace {

// No spelling of a dequantisation has more ops.
constexpr int longest_chain = 12;

View view_at(const Graph &graph, Value value, const Indices &indices) {
  const View view = view_of(graph, value);
  return {view.source, substitute(view.indices, indices)};
}

// A cast that may change a code or its distance from a zero point by more than rounding.
bool loses_values(const Graph &graph, const Node &cast) {
  return is_integer(cast.type) ? bytes_of(cast.type) < 2 || is_unsigned_integer(cast.type) ||
                                     is_float(graph[cast.operands[0]].type)
                               : !is_float(cast.type) || is_fp8(cast.type);
}

}  // namespace

std::optional<Quantized> Quantized::of(const Graph &graph, Value operand) {
  const Shape &shape = graph[operand].shape;
  std::optional<Quantized> found = match(graph, operand, axes_of(shape), 0);
  if (found) {
    found->shape_ = shape;
  }
  return found;
}

std::optional<Quantized> Quantized::match(const Graph &graph, Value value, const Indices &indices,
                                          int depth) {
  const View view = view_at(graph, value, indices);
  const Node &node = graph[view.source];
  Quantized found;
  found.codes_ = view;
  const auto mask = node.op == Op::bit_and ? uniform_value(graph, node.operands[1]) : std::nullopt;
  const bool has_few_bits = is_integer(node.type) && mask >= 0 && mask < 16;
  // Signed nibbles are made of unsigned ones.
  if (node.op == Op::cast && node.type == ElementType::i8 && depth < longest_chain) {
    auto inner = match(graph, node.operands[0], view.indices, depth + 1);
    if (inner && inner->type_.bits == 4 && inner->constant_zero_ == 8 && inner->shifts_.empty() &&
        !inner->has_scale()) {
      return inner;
    }
  }
  if (has_few_bits || (is_integer(node.type) && bytes_of(node.type) == 1) ||
      node.type == ElementType::f8e4m3) {
    found.type_ = {has_few_bits ? 4 : 8, is_float(node.type)};
    return found;
  }
  if (depth == longest_chain) {
    return std::nullopt;
  }
  if (node.op == Op::cast) {
    return loses_values(graph, node) ? std::nullopt
                                     : match(graph, node.operands[0], view.indices, depth + 1);
  }
  if (node.op != Op::add && node.op != Op::subtract && node.op != Op::multiply &&
      node.op != Op::divide) {
    return std::nullopt;
  }
  // The codes are not broadcast, though a zero point has their type.
  const bool may_swap = node.op == Op::add || node.op == Op::multiply;
  const size_t side = may_swap && unrepeated_shape(graph, node.operands[0]) != node.shape ? 1 : 0;
  std::optional<Quantized> inner = match(graph, node.operands[side], view.indices, depth + 1);
  return inner && inner->apply(graph, node, view_at(graph, node.operands[1 - side], view.indices))
             ? inner
             : std::nullopt;
}

bool Quantized::apply(const Graph &graph, const Node &map, const View &other) {
  if (map.op == Op::multiply || map.op == Op::divide) {
    scales_.push_back({map.op, other});
    return is_float(map.type);
  }
  const auto number = uniform_value(graph, other.source);
  const Node &shift = graph[other.source];
  has_integer_zero_ &= is_integer(map.type) ||
                       (shift.op == Op::cast && is_integer(graph[shift.operands[0]].type)) ||
                       (number && std::abs(*number) < 1 << 16 && *number == std::floor(*number));
  if (number) {
    constant_zero_ += map.op == Op::subtract ? *number : -*number;
  } else {
    shifts_.push_back({map.op, other});
  }
  // So narrow a sum may wrap.
  return scales_.empty() && (is_float(map.type) || bytes_of(map.type) >= 4);
}

bool Quantized::is_constant(const Graph &graph, int axis, const Dim &run) const {
  const int within = static_cast<int>(shape_.size());
  Indices split = axes_of(shape_);
  split[axis] = Dim::axis(axis, shape_[axis] / run) * run + Dim::axis(within, run);
  if (run == shape_[axis]) {
    split[axis] = Dim::axis(within, run);
  }
  const auto holds = [&](const Step &step) {
    return std::ranges::none_of(
        accesses_of(graph, step.operand.source, substitute(step.operand.indices, split)),
        [&](const Read &read) { return varies_along(read.indices, within); });
  };
  return std::ranges::all_of(shifts_, holds) && std::ranges::all_of(scales_, holds);
}

Value Quantized::take_codes(Graph &graph, bool as_unsigned) {
  Value codes = codes_.source;
  const Node node = graph[codes];
  const bool is_unsigned = type_.bits == 4 || node.type == ElementType::u8;
  if (!type_.is_real && is_unsigned != as_unsigned) {
    const int move = (as_unsigned ? 1 : -1) * (1 << (type_.bits - 1));
    constant_zero_ += move;
    codes = graph.add(
        Op::add,
        {cast(graph, codes, ElementType::i32), filled(graph, ElementType::i32, node.shape, move)},
        {}, node.layer);
    codes = cast(graph, codes, as_unsigned ? ElementType::u8 : ElementType::i8, node.layer);
  }
  return reindex(graph, codes, shape_, codes_.indices);
}

Value Quantized::sampled(Graph &graph, const View &view, const Shape &shape,
                         ElementType type) const {
  Indices firsts = axes_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    firsts[axis] = shape[axis] == shape_[axis] || shape[axis] == 1
                       ? firsts[axis]
                       : firsts[axis] * (shape_[axis] / shape[axis]);
  }
  return cast(graph, reindex(graph, view.source, shape, substitute(view.indices, firsts)), type);
}

Value Quantized::zero(Graph &graph, const Shape &shape, ElementType type) const {
  Value total = filled(graph, type, shape, constant_zero_);
  for (const auto &[op, operand] : shifts_) {
    total = graph.add(op == Op::add ? Op::subtract : Op::add,
                      {total, sampled(graph, operand, shape, type)});
  }
  return total;
}

Value Quantized::scale(Graph &graph, const Shape &shape, ElementType type) const {
  Value total = filled(graph, type, shape, 1);
  for (const auto &[op, operand] : scales_) {
    total = graph.add(op, {total, sampled(graph, operand, shape, type)});
  }
  return total;
}

ElementType Quantized::scale_type(const Graph &graph) const {
  if (scales_.size() != 1 || scales_[0].op != Op::multiply) {
    return ElementType::f32;
  }
  Value source = scales_[0].operand.source;
  while (graph[source].op == Op::cast && !is_half(graph[source].type)) {
    source = view_of(graph, graph[source].operands[0]).source;
  }
  return is_half(graph[source].type) ? graph[source].type : ElementType::f32;
}

}  // namespace frit
