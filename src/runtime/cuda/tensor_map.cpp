#include "runtime/cuda/tensor_map.h"

#include <algorithm>
#include <array>

namespace frit::runtime::cuda {

EncodedMap encode(const TensorMap &map, const Values &values, void *buffer) {
  constexpr size_t highest_rank = 5;
  std::array<uint64_t, highest_rank> extents = {};
  std::array<uint64_t, highest_rank> strides = {};
  std::array<uint32_t, highest_rank> steps = {1, 1, 1, 1, 1};
  const auto value_of = [&](Expression expression) { return values[expression]; };
  std::ranges::transform(map.extents, extents.begin(), value_of);
  std::ranges::transform(map.strides, strides.begin(), value_of);
  std::ranges::copy(map.steps, steps.begin() + 1);

  const auto rank = static_cast<uint32_t>(map.extents.size());
  Address address = static_cast<std::byte *>(buffer) + values[map.offset];
  const int type = map.type == "b8"    ? map_of_8_bits
                   : map.type == "b16" ? map_of_16_bits
                   : map.type == "f32" ? map_of_f32
                                       : map_of_tf32;
  EncodedMap encoded = {};
  check(map.lower.empty()
            ? hopper_driver().encode_tiles(&encoded, type, rank, address, extents.data(),
                                           strides.data(), map.box.data(), steps.data(), 0,
                                           map_swizzle_128, map_promotion_128, 0)
            : hopper_driver().encode_windows(&encoded, type, rank, address, extents.data(),
                                             strides.data(), map.lower.data(), map.upper.data(),
                                             map.box[0], map.box[1], steps.data(), 0,
                                             map_swizzle_128, map_promotion_128, 0),
        "describe a tensor to TMA");
  return encoded;
}

}  // namespace frit::runtime::cuda
