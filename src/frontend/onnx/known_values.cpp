#include "frontend/onnx/known_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <span>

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

std::optional<Numbers> numbers_in(std::span<const Element> elements) {
  Numbers numbers;
  for (const Element &element : elements) {
    if (!std::holds_alternative<Number>(element)) {
      return std::nullopt;
    }
    numbers.push_back(std::get<Number>(element));
  }
  return numbers;
}

struct KnownOperand {
  const Shape &shape;
  Elements elements;

  std::optional<Element> at(const Indices &indices) const {
    const std::optional<int64_t> position = flatten(indices, shape).constant();
    const bool is_inside = position && *position >= 0 && *position < std::ssize(elements);
    return is_inside ? std::optional(elements[*position]) : std::nullopt;
  }
};

using KnownOperands = std::vector<KnownOperand>;

std::optional<Element> concat_element(const KnownOperands &operands, int64_t axis,
                                      Indices indices) {
  for (const KnownOperand &operand : operands) {
    if (!always_at_most(operand.shape[axis], indices[axis])) {
      return operand.at(indices);
    }
    indices[axis] = indices[axis] - operand.shape[axis];
  }
  return std::nullopt;
}

std::optional<Element> gather_element(const KnownOperand &source, const Element &index,
                                      int64_t axis, Indices indices) {
  if (!std::holds_alternative<Number>(index)) {
    return std::nullopt;
  }
  const std::optional<int64_t> chosen = constant_of(std::get<Number>(index));
  const int64_t extent = source.shape[axis].range().min;
  if (!chosen || *chosen < -extent || *chosen >= extent) {
    return std::nullopt;
  }
  indices[axis] = *chosen < 0 ? *chosen + extent : *chosen;
  return source.at(indices);
}

std::optional<Element> pad_element(const KnownOperands &operands, const Shape &before,
                                   Indices indices) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis] = indices[axis] - before[axis];
    if (indices[axis].range().max < 0 || always_at_most(operands[0].shape[axis], indices[axis])) {
      return operands[1].elements[0];
    }
  }
  return operands[0].at(indices);
}

std::optional<Element> reduce_element(const frit::Node &node, const KnownOperand &rows,
                                      int64_t row) {
  const int64_t length = rows.shape.back().range().min;
  const std::optional<Op> combine = op_named(node.text("combine"));
  const auto numbers = numbers_in(std::span(rows.elements).subspan(row * length, length));
  // The order of a sum of floats is a kernel's to choose.
  const bool is_exact =
      !is_float(node.type) || length == 1 || combine == Op::minimum || combine == Op::maximum;
  if (length == 0 || !combine || !is_exact || !numbers) {
    return std::nullopt;
  }
  std::optional<Number> result = numbers->front();
  for (int64_t index = 1; result && index < length; ++index) {
    result = evaluate_map(*combine, node.type, {*result, (*numbers)[index]});
  }
  return result;
}

std::optional<Element> map_element(const frit::Node &node, const Elements &operands) {
  const auto first = numbers_in(std::span(operands).first(1));
  if (node.op == Op::select && first && constant_of(first->front())) {
    return operands[constant_of(first->front()) == 1 ? 1 : 2];
  }
  const std::optional<Numbers> numbers = numbers_in(operands);
  return numbers ? evaluate_map(node.op, node.type, *numbers) : std::nullopt;
}

std::optional<Element> element_of(const frit::Node &node, const KnownOperands &operands,
                                  int64_t position) {
  if (class_of(node.op) == OpClass::map) {
    Elements elements;
    for (const KnownOperand &operand : operands) {
      elements.push_back(operand.elements[position]);
    }
    return map_element(node, elements);
  }
  const Indices indices = unflatten(position, node.shape);
  switch (node.op) {
    case Op::iota:
      return Number(node.dim("value").substitute(indices));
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

std::string dependence_of(const Graph &graph, const std::vector<Value> &values) {
  std::vector<bool> is_needed(graph.size());
  for (const Value value : values) {
    is_needed[value] = true;
  }
  std::vector<std::string> inputs;
  for (Value needed = graph.size(); needed-- > 0;) {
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
  return inputs.empty() ? ""
                        : fmt::format("depends on the values of the inputs {}",
                                      fmt::join(inputs.rbegin(), inputs.rend(), ", "));
}

void fail_on_unknown(const std::string &subject, const Array &value) {
  const std::string dependence = dependence_of(value.builder().graph(), {value.value()});
  if (dependence.empty()) {
    fail(
        "{} must be known when the model is compiled: it can be made of constants and of shapes, "
        "by exact arithmetic on up to {} elements",
        subject, KnownValues::max_elements);
  }
  fail("{} must be known when the model is compiled, but {}", subject, dependence);
}

std::optional<Numbers> KnownValues::of(Value value) {
  const std::optional<Elements> &elements = elements_of(value);
  return elements ? numbers_in(*elements) : std::nullopt;
}

Element KnownValues::element(Value value, int64_t position) {
  const std::optional<Elements> &elements = elements_of(value);
  return elements ? elements->at(position) : Origin{value, position};
}

const std::optional<Elements> &KnownValues::elements_of(Value value) {
  while (std::ssize(known_) <= value) {
    try {
      known_.push_back(evaluate(static_cast<Value>(known_.size())));
    } catch (const Error &) {
      // A Dim refuses to overflow, where a kernel wraps.
      known_.emplace_back();
    }
  }
  return known_[value];
}

std::optional<Element> KnownValues::rounded(const frit::Node &node, const Element &operand) const {
  const auto *origin = std::get_if<Origin>(&operand);
  if (origin == nullptr || graph_[origin->value].op != Op::divide) {
    return std::nullopt;
  }
  Elements sides;
  for (const Value side : graph_[origin->value].operands) {
    sides.push_back(known_[side] ? known_[side]->at(origin->position) : *origin);
  }
  const std::optional<Numbers> numbers = numbers_in(sides);
  return numbers ? rounded_quotient(node.op, node.type, numbers->front(), numbers->back())
                 : std::nullopt;
}

std::optional<Elements> KnownValues::evaluate(Value value) const {
  const auto count_of = [&](Value own) {
    const std::optional<int64_t> count = element_count(graph_[own].shape).constant();
    return count && *count <= max_elements && static_extents(graph_[own].shape) ? count
                                                                                : std::nullopt;
  };
  const frit::Node &node = graph_[value];
  const std::optional<int64_t> count = count_of(value);
  if (count && node.op == Op::constant) {
    const std::optional<Numbers> numbers = numbers_of(node.tensor("value"));
    return numbers ? std::optional(Elements(numbers->begin(), numbers->end())) : std::nullopt;
  }
  if (!count || class_of(node.op) == OpClass::source || class_of(node.op) == OpClass::control) {
    return node.op == Op::enter ? known_[node.operands[0]] : std::nullopt;
  }
  // Only lists of sizes are worth following in part.
  const bool is_list = node.rank() <= 2 && *count <= (is_float(node.type) ? 8 : 64);
  KnownOperands operands;
  for (const Value operand : node.operands) {
    const std::optional<int64_t> length = count_of(operand);
    if (!length || (!known_[operand] && !is_list)) {
      return std::nullopt;
    }
    operands.push_back({graph_[operand].shape, known_[operand].value_or(Elements())});
    while (std::ssize(operands.back().elements) < *length) {
      operands.back().elements.emplace_back(Origin{operand, std::ssize(operands.back().elements)});
    }
  }
  Elements elements;
  for (int64_t position = 0; position < *count; ++position) {
    std::optional<Element> element = element_of(node, operands, position);
    if (!element && (node.op == Op::floor || node.op == Op::ceil)) {
      element = rounded(node, operands[0].elements[position]);
    }
    if (!element && !is_list) {
      return std::nullopt;
    }
    elements.push_back(element.value_or(Origin{value, position}));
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
