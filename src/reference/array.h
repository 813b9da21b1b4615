#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "ir/tensor.h"

namespace frit::reference {

// A float uses `real`. An integer or a boolean uses `integer`, extended from its type's width.
struct Element {
  double real = 0;
  int64_t integer = 0;
};

// Extents, or one element's place within them.
using Index = std::vector<int64_t>;

struct Array {
  ElementType type = ElementType::f32;
  Index extents;
  std::vector<Element> elements;

  Array() = default;
  // All zeros.
  Array(ElementType type, Index extents);
  explicit Array(const Tensor &tensor);

  // Floats give an f64 tensor.
  Tensor tensor() const;

  Element &operator[](const Index &index) { return elements[position_of(index)]; }
  const Element &operator[](const Index &index) const { return elements[position_of(index)]; }
  bool contains(const Index &index) const;

 private:
  size_t position_of(const Index &index) const;
};

int64_t count_of(const Index &extents);

// Visits in row-major order.
void for_each_index(const Index &extents, const std::function<void(const Index &)> &visit);

}  // namespace frit::reference
