#include <algorithm>
#include <cmath>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"
#include "frontend/onnx/scalar_arithmetic.h"

namespace frit::onnx {
namespace {

Tensor constant_value(Call &call) {
  for (const char *name : {"value", "sparse_value"}) {
    if (const auto tensor = call.find<Tensor>(name)) {
      return *tensor;
    }
  }
  if (const auto real = call.find<double>("value_float")) {
    return Tensor::of_reals(ElementType::f32, {}, {*real});
  }
  if (const auto reals = call.find<std::vector<double>>("value_floats")) {
    return Tensor::of_reals(ElementType::f32, {std::ssize(*reals)}, *reals);
  }
  if (const auto integer = call.find<int64_t>("value_int")) {
    return Tensor::of_integers(ElementType::i64, {}, {*integer});
  }
  if (const auto integers = call.find<std::vector<int64_t>>("value_ints")) {
    return Tensor::of_integers(ElementType::i64, {std::ssize(*integers)}, *integers);
  }
  fail("it has no numeric value, and Frit does not have the element type STRING");
}

Results import_constant(Call &call) {
  return {call.scope().constant(call.outputs().front(), constant_value(call))};
}

Results import_constant_of_shape(Call &call) {
  const Tensor value = call.find<Tensor>("value").value_or(Tensor::scalar(ElementType::f32, 0));
  if (value.size() != 1) {
    fail("its value must have one element, but has {}", value.size());
  }
  const Tensor scalar(value.type(), {}, {value.bytes().begin(), value.bytes().end()});
  return {broadcast(call.builder().constant(scalar), call.extents(0))};
}

Array array_of(Builder &builder, const Shape &dims) {
  if (const auto extents = static_extents(dims)) {
    return builder.constant(Tensor::of_integers(ElementType::i64, {std::ssize(dims)}, *extents));
  }
  std::vector<Array> parts;
  for (const Dim &dim : dims) {
    parts.push_back(builder.iota({1}, dim));
  }
  return concat(parts, 0);
}

Results import_shape(Call &call) {
  const Array x = call.input(0);
  const int64_t rank = x.rank();
  const auto clamped = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = clamped(call.integer("start", 0));
  const int end = std::max(clamped(call.integer("end", rank)), start);
  return {array_of(call.builder(), subshape(x.shape(), start, end))};
}

Results import_size(Call &call) {
  return {reshape(array_of(call.builder(), {element_count(call.input(0).shape())}), {})};
}

Dim whole_range_length(const Dim &start, const Dim &limit, const Dim &delta) {
  if (delta.range().min <= 0 && delta.range().max >= 0) {
    fail("its step must never be 0, but is {}", delta.text());
  }
  const int direction = delta.range().min > 0 ? 1 : -1;
  return max(ceil_divide((limit - start) * direction, delta * direction), 0);
}

Dim range_length(const Number &start, const Number &limit, const Number &delta) {
  const std::optional<Dim> whole_start = as_whole(start);
  const std::optional<Dim> whole_limit = as_whole(limit);
  const std::optional<Dim> whole_delta = as_whole(delta);
  if (whole_start && whole_limit && whole_delta) {
    return whole_range_length(*whole_start, *whole_limit, *whole_delta);
  }
  const auto real = [](const Number &number) {
    if (!std::holds_alternative<double>(number)) {
      fail("a range that depends on {} needs whole numbers", std::get<Dim>(number).text());
    }
    return std::get<double>(number);
  };
  const double length = std::ceil((real(limit) - real(start)) / real(delta));
  if (!(std::abs(length) < 0x1p53)) {
    fail("the range from {} to {} by {} has no length", real(start), real(limit), real(delta));
  }
  return std::max<int64_t>(static_cast<int64_t>(length), 0);
}

Dim length_by_data(const Call &call, bool counts_from_zero) {
  const auto scalar = [&](size_t index) { return widened(reshape(call.input(index), {})); };
  if (counts_from_zero && is_integer(scalar(1).type())) {
    const Call::Size limit = call.sizes(1).front();
    return size_from(maximum(std::get<Array>(limit), 0));
  }
  const Array delta = call.checked(scalar(2), ~equal(scalar(2), 0), Fault::domain);
  const Array steps = cast(scalar(1) - scalar(0), ElementType::f64) / cast(delta, ElementType::f64);
  return size_from(cast(maximum(unary(Op::ceil, steps), 0), ElementType::i64));
}

Results import_range(Call &call) {
  // Half types are always computed in f32.
  call.ignore("stash_type");
  const ElementType type = call.inputs_of_one_type().front().type();
  const auto is = [&](size_t index, int64_t value) {
    return call.is_known(index) && as_whole(call.known_number(index)) == Dim(value);
  };
  const Shape shape = {
      call.is_known(0) && call.is_known(1) && call.is_known(2)
          ? range_length(call.known_number(0), call.known_number(1), call.known_number(2))
          : length_by_data(call, is(0, 0) && is(2, 1))};
  Array result = call.builder().iota(shape, axes_of(shape)[0]);
  if (!is(2, 1)) {
    result = result * widened(reshape(call.input(2), {}));
  }
  if (!is(0, 0)) {
    result = result + widened(reshape(call.input(0), {}));
  }
  return {cast(result, type)};
}

Results import_eye_like(Call &call) {
  Builder &builder = call.builder();
  const Array x = input_of_rank(call, 0, 2);
  const std::optional<int64_t> code = call.find<int64_t>("dtype");
  const Indices axes = axes_of(x.shape());
  const Array diagonal = builder.iota(x.shape(), axes[1] - axes[0]);
  return {cast(equal(diagonal, whole(builder, call.integer("k", 0))),
               code ? element_type_of(*code) : x.type())};
}

}  // namespace

Importers source_importers() {
  return {
      {"Constant", 1, 0, import_constant}, {"ConstantOfShape", 9, 1, import_constant_of_shape},
      {"EyeLike", 9, 1, import_eye_like},  {"Range", 11, 3, import_range},
      {"Shape", 1, 1, import_shape},       {"Size", 1, 1, import_size},
  };
}

}  // namespace frit::onnx
