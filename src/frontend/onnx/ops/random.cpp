#include <bit>
#include <numbers>

#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// A node's `seed` stands in for the model's.
Array draw(Call &call, const Shape &shape, ElementType type, int64_t stream = 0) {
  const std::optional<double> given = call.find<double>("seed");
  const auto seed = given ? std::optional(std::bit_cast<int64_t>(*given) ^ stream) : std::nullopt;
  return uniform(next_seed(call.builder(), seed), shape, type);
}

ElementType type_of(Call &call, ElementType otherwise) {
  const std::optional<int64_t> code = call.find<int64_t>("dtype");
  return code ? element_type_of(*code) : otherwise;
}

Array uniform_numbers(Call &call, const Shape &shape, ElementType type) {
  const double low = call.real("low", 0);
  return draw(call, shape, type) * (call.real("high", 1) - low) + low;
}

// By Box and Muller's transform.
Array normal_numbers(Call &call, const Shape &shape, ElementType type) {
  const ElementType wide = promoted(type, ElementType::f32);
  const Array radius = unary(Op::sqrt, unary(Op::log, 1 - draw(call, shape, wide)) * -2);
  const Array angle = draw(call, shape, wide, 1) * (2 * std::numbers::pi);
  return cast(radius * unary(Op::cos, angle) * call.real("scale", 1) + call.real("mean", 0), type);
}

using Numbering = Array (*)(Call &call, const Shape &shape, ElementType type);

template <Numbering numbers>
Results of_shape(Call &call, const Shape &shape, ElementType otherwise) {
  const ElementType type = type_of(call, otherwise);
  if (!is_float(type)) {
    fail("it gives floats, and not {}", name_of(type));
  }
  return {numbers(call, shape, type)};
}

template <Numbering numbers>
Results import_shaped(Call &call) {
  const auto extents = call.required<std::vector<int64_t>>("shape");
  return of_shape<numbers>(call, {extents.begin(), extents.end()}, ElementType::f32);
}

template <Numbering numbers>
Results import_like(Call &call) {
  return of_shape<numbers>(call, call.input(0).shape(), call.input(0).type());
}

Results import_bernoulli(Call &call) {
  const Array chances = widened(float_input(call, 0));
  return {cast(less(draw(call, chances.shape(), chances.type()), chances),
               type_of(call, call.input(0).type()))};
}

// A sample is the count of the running totals that a uniform number has reached.
Results import_multinomial(Call &call) {
  const Array totals = scan(Op::add, softmax(widened(input_of_rank(call, 0, 2))), 1);
  const Dim batch = totals.extent(0);
  const Dim classes = totals.extent(1);
  const Array row = reshape(totals, {batch, 1, classes});
  const Array drawn = draw(call, {batch, call.integer("sample_size", 1), 1}, totals.type());
  const Array passed = less_equal(row, drawn * slice(row, 2, classes - 1, 1));
  return {cast(reduce(Op::add, passed, {2}), type_of(call, ElementType::i32))};
}

}  // namespace

Importers random_importers() {
  return {
      {"Bernoulli", 15, 1, import_bernoulli},
      {"Multinomial", 7, 1, import_multinomial},
      {"RandomNormal", 1, 0, import_shaped<normal_numbers>},
      {"RandomNormalLike", 1, 1, import_like<normal_numbers>},
      {"RandomUniform", 1, 0, import_shaped<uniform_numbers>},
      {"RandomUniformLike", 1, 1, import_like<uniform_numbers>},
  };
}

}  // namespace frit::onnx
