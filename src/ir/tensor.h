#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "schema/types.h"

namespace frit {

// Dense, row-major, immutable data: a baked constant or a weight. Copies share their bytes.
class Tensor {
 public:
  Tensor() = default;
  // Throws if the size of `bytes` does not fit the type and extents.
  Tensor(ElementType type, std::vector<int64_t> extents, std::vector<std::byte> bytes);

  // Rounds each value to nearest, ties to even. `type` must be a float type.
  static Tensor of_reals(ElementType type, std::vector<int64_t> extents,
                         const std::vector<double> &values);
  // Wraps each value to the width of `type`, which must be an integer type or boolean.
  static Tensor of_integers(ElementType type, std::vector<int64_t> extents,
                            const std::vector<int64_t> &values);
  // A tensor of rank 0 and any type.
  static Tensor scalar(ElementType type, double value);

  ElementType type() const { return type_; }
  const std::vector<int64_t> &extents() const { return extents_; }
  int64_t size() const;
  std::span<const std::byte> bytes() const;

  // An element of any type.
  double real(int64_t index) const;
  // An element of an integer or boolean tensor. A u64 keeps its bits.
  int64_t integer(int64_t index) const;

  // Bit for bit.
  bool operator==(const Tensor &other) const;

 private:
  ElementType type_ = ElementType::f32;
  std::vector<int64_t> extents_ = {0};
  std::shared_ptr<const std::vector<std::byte>> bytes_;
};

}  // namespace frit
