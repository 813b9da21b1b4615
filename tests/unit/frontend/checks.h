#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <vector>

#include "frontend/layers.h"
#include "ir/rewrite.h"
#include "reference/interpreter.h"

namespace frit::checks {

using Reals = std::vector<double>;

inline Array reals(Builder &model, const std::vector<int64_t> &extents, const Reals &values) {
  return model.constant(Tensor::of_reals(ElementType::f64, extents, values));
}

inline Array integers(Builder &model, const std::vector<int64_t> &extents,
                      const std::vector<int64_t> &values) {
  return model.constant(Tensor::of_integers(ElementType::i64, extents, values));
}

inline Reals elements_of(const Tensor &tensor) {
  Reals elements;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    elements.push_back(tensor.real(index));
  }
  return elements;
}

// What the reference interpreter makes of an array.
inline Reals values_of(const Array &array, const Arguments &arguments = {}) {
  Graph graph = array.builder().graph();
  graph.outputs = {{"result", array.value()}};
  return elements_of(interpret(remove_dead_code(graph), arguments).outputs[0]);
}

inline void check_close(const Array &array, const Reals &expected) {
  const Reals actual = values_of(array);
  REQUIRE(actual.size() == expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    CHECK(actual[index] == doctest::Approx(expected[index]).epsilon(1e-9).scale(0));
  }
}

}  // namespace frit::checks

#define CHECK_REFUSES(expression, words) \
  CHECK_THROWS_WITH_AS(expression, doctest::Contains(words), frit::Error)
