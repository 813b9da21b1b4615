#include "schedules/cuda/sort/keys.h"

#include <cmath>

#include "ir/compose.h"

namespace frit::cuda {

Value keys_of(Graph &graph, Value elements, const std::string &layer) {
  if (is_fp8(graph[elements].type)) {
    elements = cast(graph, elements, ElementType::f16, layer);
  }
  const ElementType type = graph[elements].type;
  if (!is_float(type)) {
    return elements;
  }
  const Shape shape = graph[elements].shape;
  const ElementType integer = is_half(type) ? ElementType::i16 : ElementType::i32;
  const auto add = [&](Op op, std::vector<Value> operands) {
    return graph.add(op, std::move(operands), {}, layer);
  };
  const auto bits_of = [&](Value real) {
    return graph.add({Op::bitcast, integer, shape, {real}, {}, layer});
  };
  const Value bits = bits_of(elements);
  const Value zero = filled(graph, integer, shape, 0);
  const Value most = filled(graph, integer, shape, is_half(type) ? INT16_MAX : INT32_MAX);
  const Value size = add(Op::bit_and, {bits, most});
  const Value is_nan = add(Op::less, {bits_of(filled(graph, type, shape, HUGE_VAL)), size});
  const Value number =
      add(Op::select, {add(Op::less, {bits, zero}), add(Op::subtract, {zero, size}), size});
  return add(Op::select, {is_nan, most, number});
}

}  // namespace frit::cuda
