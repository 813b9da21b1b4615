#include "reference/array.h"

#include <utility>

#include "ir/error.h"

namespace frit::reference {

Array::Array(ElementType type, Index extents)
    : type(type), extents(std::move(extents)), elements(count_of(this->extents)) {}

Array::Array(const Tensor &tensor) : Array(tensor.type(), tensor.extents()) {
  int64_t position = 0;
  for (Element &element : elements) {
    if (is_float(type)) {
      element.real = tensor.real(position);
    } else {
      element.integer = tensor.integer(position);
    }
    ++position;
  }
}

Tensor Array::tensor() const {
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (const Element &element : elements) {
    reals.push_back(element.real);
    integers.push_back(element.integer);
  }
  return is_float(type) ? Tensor::of_reals(ElementType::f64, extents, reals)
                        : Tensor::of_integers(type, extents, integers);
}

bool Array::contains(const Index &index) const {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= extents[axis]) {
      return false;
    }
  }
  return true;
}

size_t Array::position_of(const Index &index) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= extents[axis]) {
      fail("the graph reads index {} of axis {}, whose extent is {}", index[axis], axis,
           extents[axis]);
    }
    position = position * extents[axis] + index[axis];
  }
  return position;
}

int64_t count_of(const Index &extents) {
  int64_t count = 1;
  for (const int64_t extent : extents) {
    count *= extent;
  }
  return count;
}

void for_each_index(const Index &extents, const std::function<void(const Index &)> &visit) {
  Index index(extents.size(), 0);
  for (int64_t left = count_of(extents); left > 0; --left) {
    visit(index);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < extents[axis]) {
        break;
      }
      index[axis] = 0;
    }
  }
}

}  // namespace frit::reference
