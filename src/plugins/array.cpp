#include <cmath>

#include "frontend/layers.h"
#include "plugins/calls.h"

namespace frit::api {
namespace {

// A whole number leaves an array of integers as integers.
frit::Operand unwrap(const Operand &operand) {
  if (const auto *array = std::get_if<Array>(&operand.value)) {
    return Bridge::unwrap(*array);
  }
  const double number = std::get<double>(operand.value);
  const bool is_whole = number == std::trunc(number) && std::abs(number) < 0x1p31;
  return is_whole ? frit::Operand(static_cast<int>(number)) : number;
}

Array arithmetic(Op op, const Operand &left, const Operand &right) {
  return call(left.caller, [&] { return Bridge::wrap(binary(op, unwrap(left), unwrap(right))); });
}

}  // namespace

Type Array::type() const {
  return static_cast<Type>(state_->array.type());
}

Shape Array::shape() const {
  return Bridge::wrap(state_->array.shape());
}

Dim Array::extent(int axis, Caller caller) const {
  return call(caller, [&] { return Bridge::wrap(state_->array.extent(axis)); });
}

Array Array::reshape(const Shape &shape, Caller caller) const {
  return call(caller,
              [&] { return Bridge::wrap(frit::reshape(state_->array, Bridge::unwrap(shape))); });
}

Array Array::transpose(const std::vector<int64_t> &order, Caller caller) const {
  return call(caller, [&] { return Bridge::wrap(frit::transpose(state_->array, order)); });
}

Array Array::slice(int axis, const Dim &start, const Dim &extent, Caller caller) const {
  return call(caller, [&] {
    return Bridge::wrap(
        frit::slice(state_->array, axis, Bridge::unwrap(start), Bridge::unwrap(extent)));
  });
}

Array Array::cast(Type type, Caller caller) const {
  return call(caller,
              [&] { return Bridge::wrap(frit::cast(state_->array, Bridge::unwrap(type))); });
}

Array operator+(const Operand &left, const Operand &right) {
  return arithmetic(Op::add, left, right);
}

Array operator-(const Operand &left, const Operand &right) {
  return arithmetic(Op::subtract, left, right);
}

Array operator*(const Operand &left, const Operand &right) {
  return arithmetic(Op::multiply, left, right);
}

Array operator/(const Operand &left, const Operand &right) {
  return arithmetic(Op::divide, left, right);
}

}  // namespace frit::api
