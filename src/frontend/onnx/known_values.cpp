#include "frontend/onnx/known_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "frontend/layers.h"
#include "frontend/onnx/scalar_arithmetic.h"
#include "ir/compose.h"
#include "ir/quote.h"

namespace frit::onnx {
namespace {

std::optional<int64_t> constant_of(const Number &number) {
  const auto *dim = std::get_if<Dim>(&number);
  return dim != nullptr ? dim->constant() : std::nullopt;
}

struct KnownOperand {
  const Shape &shape;
  const Numbers &elements;

  std::optional<Number> at(const Indices &indices) const {
    const std::optional<int64_t> position = flatten(indices, shape).constant();
    const bool is_inside = position && *position >= 0 && *position < std::ssize(elements);
    return is_inside ? std::optional(elements[*position]) : std::nullopt;
  }
};

using KnownOperands = std::vector<KnownOperand>;

std::optional<Number> concat_element(const KnownOperands &operands, int64_t axis, Indices indices) {
  for (const KnownOperand &operand : operands) {
    if (!always_at_most(operand.shape[axis], indices[axis])) {
      return operand.at(indices);
    }
    indices[axis] = indices[axis] - operand.shape[axis];
  }
  return std::nullopt;
}

std::optional<Number> gather_element(const KnownOperand &source, const Number &index, int64_t axis,
                                     Indices indices) {
  const std::optional<int64_t> chosen = constant_of(index);
  const int64_t extent = source.shape[axis].range().min;
  if (!chosen || *chosen < -extent || *chosen >= extent) {
    return std::nullopt;
  }
  indices[axis] = *chosen < 0 ? *chosen + extent : *chosen;
  return source.at(indices);
}

std::optional<Number> pad_element(const KnownOperands &operands, const Shape &before,
                                  Indices indices) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis] = indices[axis] - before[axis];
    if (indices[axis].range().max < 0 || always_at_most(operands[0].shape[axis], indices[axis])) {
      return operands[1].elements[0];
    }
  }
  return operands[0].at(indices);
}

std::optional<Number> reduce_element(const frit::Node &node, const KnownOperand &rows,
                                     int64_t row) {
  const int64_t length = rows.shape.back().range().min;
  const std::optional<Op> combine = op_named(node.text("combine"));
  if (length == 0 || !combine || is_float(node.type)) {
    return std::nullopt;
  }
  std::optional<Number> result = rows.elements[row * length];
  for (int64_t index = 1; result && index < length; ++index) {
    result = evaluate_map(*combine, node.type, {*result, rows.elements[row * length + index]});
  }
  return result;
}

std::optional<Number> element_of(const frit::Node &node, const KnownOperands &operands,
                                 int64_t position) {
  if (class_of(node.op) == OpClass::map) {
    Numbers elements;
    for (const KnownOperand &operand : operands) {
      elements.push_back(operand.elements[position]);
    }
    return evaluate_map(node.op, node.type, elements);
  }
  const Indices indices = unflatten(position, node.shape);
  switch (node.op) {
    case Op::iota:
      return node.dim("value").substitute(indices);
    case Op::reindex:
      return operands[0].at(substitute(node.dims("indices"), indices));
    case Op::concat:
      return concat_element(operands, node.integer("axis"), indices);
    case Op::pad:
      return pad_element(operands, node.dims("before"), indices);
    case Op::gather:
      return gather_element(operands[0], operands[1].elements[position], node.integer("axis"),
                            indices);
    case Op::reduce:
      return reduce_element(node, operands[0], position);
    default:
      return std::nullopt;
  }
}

std::optional<Tensor> tensor_of(ElementType type, const std::vector<int64_t> &extents,
                                const Numbers &numbers) {
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (const Number &number : numbers) {
    if (const auto *real = std::get_if<double>(&number)) {
      reals.push_back(*real);
    } else if (const std::optional<int64_t> integer = constant_of(number)) {
      integers.push_back(*integer);
    }
  }
  if ((is_float(type) ? reals.size() : integers.size()) != numbers.size()) {
    return std::nullopt;
  }
  return is_float(type) ? Tensor::of_reals(type, extents, reals)
                        : Tensor::of_integers(type, extents, integers);
}

}  // namespace

std::optional<Numbers> numbers_of(const Tensor &tensor) {
  Numbers numbers;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (is_float(tensor.type())) {
      numbers.emplace_back(std::in_place_type<double>, tensor.real(index));
    } else if (tensor.type() == ElementType::u64 && tensor.integer(index) < 0) {
      return std::nullopt;
    } else {
      numbers.emplace_back(std::in_place_type<Dim>, tensor.integer(index));
    }
  }
  return numbers;
}

void fail_on_unknown(const std::string &subject, const Array &value) {
  const Graph &graph = value.builder().graph();
  std::vector<bool> is_needed(graph.size());
  is_needed[value.value()] = true;
  std::vector<std::string> inputs;
  for (Value needed = value.value(); needed >= 0; --needed) {
    if (!is_needed[needed]) {
      continue;
    }
    for (const Value operand : graph[needed].operands) {
      is_needed[operand] = true;
    }
    if (graph[needed].op == Op::input) {
      inputs.push_back(quote(graph[needed].text("name")));
    }
  }
  if (inputs.empty()) {
    fail(
        "{} must be known when the model is compiled: it can be made of constants and of shapes, "
        "by exact arithmetic on up to {} elements",
        subject, KnownValues::max_elements);
  }
  fail("{} must be known when the model is compiled, but depends on the values of the inputs {}",
       subject, fmt::join(inputs.rbegin(), inputs.rend(), ", "));
}

std::optional<Numbers> KnownValues::of(Value value) {
  while (std::ssize(known_) <= value) {
    const frit::Node &node = graph_[static_cast<Value>(known_.size())];
    try {
      known_.push_back(evaluate(node));
    } catch (const Error &) {
      // A Dim refuses to overflow, where a kernel wraps.
      known_.emplace_back();
    }
  }
  return known_[value];
}

std::optional<Numbers> KnownValues::evaluate(const frit::Node &node) const {
  const std::optional<int64_t> count = element_count(node.shape).constant();
  if (!count || *count > max_elements || !static_extents(node.shape)) {
    return std::nullopt;
  }
  if (class_of(node.op) == OpClass::source) {
    return node.op == Op::constant ? numbers_of(node.tensor("value")) : std::nullopt;
  }
  KnownOperands operands;
  for (const Value operand : node.operands) {
    const std::optional<Numbers> &elements = known_[operand];
    if (!elements) {
      return std::nullopt;
    }
    operands.push_back({graph_[operand].shape, *elements});
  }
  Numbers elements;
  for (int64_t position = 0; position < *count; ++position) {
    std::optional<Number> element = element_of(node, operands, position);
    if (!element) {
      return std::nullopt;
    }
    elements.push_back(std::move(*element));
  }
  return elements;
}

Array KnownValues::folded(const Array &value) {
  const Op op = graph_[value.value()].op;
  const std::optional<Numbers> numbers = of(value.value());
  const auto extents = static_extents(value.shape());
  if (!numbers || !extents || op == Op::constant || op == Op::iota ||
      uniform_value(graph_, value.value())) {
    return value;
  }
  if (std::optional<Tensor> tensor = tensor_of(value.type(), *extents, *numbers)) {
    return value.builder().constant(std::move(*tensor));
  }
  // An iota computes as indices do, in 32 bits.
  const auto *only = numbers->size() == 1 ? std::get_if<Dim>(&numbers->front()) : nullptr;
  if (only != nullptr && evaluate_map(Op::cast, ElementType::i32, {*only})) {
    return cast(value.builder().iota(value.shape(), *only), value.type());
  }
  return value;
}

}  // namespace frit::onnx
