#include "ir/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/error.h"

namespace frit {
namespace {

struct NarrowFloat : FloatFormat {
  int sign_bit;
  bool saturates;

  explicit NarrowFloat(ElementType type)
      : FloatFormat(format_of(type)),
        sign_bit(1 << (info_of(type).bits - 1)),
        saturates(is_fp8(type)) {}

  double decode(int bits) const {
    const int magnitude = bits & (sign_bit - 1);
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    double value =
        std::ldexp(magnitude - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
    if (magnitude > largest) {
      value = has_infinity && magnitude == largest + 1 ? HUGE_VAL
                                                       : std::numeric_limits<double>::quiet_NaN();
    }
    return bits >= sign_bit ? -value : value;
  }

  int encode(double value) const {
    const int sign = std::signbit(value) ? sign_bit : 0;
    const int most = saturates ? largest : largest + 1;
    if (std::isnan(value)) {
      return sign | (saturates ? sign_bit - 1 : most | 1 << (fraction_bits - 1));
    }
    if (std::isinf(value)) {
      return sign | (largest + (has_infinity ? 1 : 0));
    }
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const int magnitude = ((exponent + bias - 1) << fraction_bits) + static_cast<int>(steps);
    return sign | std::min(magnitude, most);
  }
};

template <typename Element>
Element load(std::span<const std::byte> bytes, int64_t index) {
  Element element;
  std::memcpy(&element, bytes.data() + index * sizeof(Element), sizeof(Element));
  return element;
}

template <typename Element>
void store(std::vector<std::byte> &bytes, size_t index, Element element) {
  std::memcpy(bytes.data() + index * sizeof(Element), &element, sizeof(Element));
}

}  // namespace

Tensor::Tensor(ElementType type, std::vector<int64_t> extents, std::vector<std::byte> bytes)
    : type_(type),
      extents_(std::move(extents)),
      bytes_(std::make_shared<const std::vector<std::byte>>(std::move(bytes))) {
  int64_t expected = bytes_of(type);
  for (const int64_t extent : extents_) {
    if (extent < 0 || __builtin_mul_overflow(expected, extent, &expected)) {
      fail("a tensor cannot have the extent {}", extent);
    }
  }
  if (static_cast<size_t>(expected) != bytes_->size()) {
    fail("a tensor of {} {} elements needs {} bytes, and has {}", size(), name_of(type), expected,
         bytes_->size());
  }
}

Tensor Tensor::of_reals(ElementType type, std::vector<int64_t> extents,
                        const std::vector<double> &values) {
  if (!is_float(type)) {
    fail("{} is not a float type", name_of(type));
  }
  std::vector<std::byte> bytes(values.size() * bytes_of(type));
  for (size_t index = 0; index < values.size(); ++index) {
    if (is_half(type)) {
      store(bytes, index, static_cast<uint16_t>(NarrowFloat(type).encode(values[index])));
    } else if (is_fp8(type)) {
      store(bytes, index, static_cast<uint8_t>(NarrowFloat(type).encode(values[index])));
    } else if (type == ElementType::f32) {
      store(bytes, index, static_cast<float>(values[index]));
    } else {
      store(bytes, index, values[index]);
    }
  }
  return {type, std::move(extents), std::move(bytes)};
}

Tensor Tensor::of_integers(ElementType type, std::vector<int64_t> extents,
                           const std::vector<int64_t> &values) {
  if (is_float(type)) {
    fail("{} is not an integer type", name_of(type));
  }
  const size_t width = bytes_of(type);
  std::vector<std::byte> bytes(values.size() * width);
  for (size_t index = 0; index < values.size(); ++index) {
    const int64_t value = type == ElementType::boolean ? values[index] != 0 : values[index];
    std::memcpy(&bytes[index * width], &value, width);  // the low bytes come first
  }
  return {type, std::move(extents), std::move(bytes)};
}

Tensor Tensor::scalar(ElementType type, double value) {
  if (is_float(type)) {
    return of_reals(type, {}, {value});
  }
  if (type == ElementType::boolean) {
    return of_integers(type, {}, {value != 0});
  }
  // The cast is undefined out of range. There this gives what an x86 processor does.
  const bool fits = std::abs(value) < 0x1p63;
  return of_integers(type, {}, {fits ? static_cast<int64_t>(value) : INT64_MIN});
}

int64_t Tensor::size() const {
  int64_t count = 1;
  for (const int64_t extent : extents_) {
    count *= extent;
  }
  return count;
}

std::span<const std::byte> Tensor::bytes() const {
  return bytes_ ? std::span(*bytes_) : std::span<const std::byte>();
}

double Tensor::real(int64_t index) const {
  switch (type_) {
    case ElementType::f16:
    case ElementType::bf16:
      return NarrowFloat(type_).decode(load<uint16_t>(bytes(), index));
    case ElementType::f8e4m3:
    case ElementType::f8e5m2:
      return NarrowFloat(type_).decode(load<uint8_t>(bytes(), index));
    case ElementType::f32:
      return load<float>(bytes(), index);
    case ElementType::f64:
      return load<double>(bytes(), index);
    case ElementType::u64:
      return static_cast<double>(load<uint64_t>(bytes(), index));
    default:
      return static_cast<double>(integer(index));
  }
}

int64_t Tensor::integer(int64_t index) const {
  if (is_float(type_)) {
    fail("a tensor of {} holds no integers", name_of(type_));
  }
  const int width = bytes_of(type_);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes().data() + index * width, width);
  const int spare = is_signed_integer(type_) ? 64 - 8 * width : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

bool Tensor::operator==(const Tensor &other) const {
  return type_ == other.type_ && extents_ == other.extents_ &&
         std::ranges::equal(bytes(), other.bytes());
}

}  // namespace frit
