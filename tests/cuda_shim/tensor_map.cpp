#include "tensor_map.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "cluster.h"
#include "driver.h"
#include "numbers.h"

namespace shim {

unsigned TensorMap::lines() const {
  unsigned count = box[1];
  for (size_t axis = 2; !is_im2col && axis < rank; ++axis) {
    count *= box[axis];
  }
  return count;
}

// A tile's places fill its box. Those of im2col go on through the windows of one image after
// another.
void TensorMap::advance(Place &place, const Place &first) const {
  for (size_t axis = 1; axis < rank; ++axis) {
    place[axis] += steps[axis];
    const int64_t end = is_im2col ? int64_t{extents[axis]} + upper[axis] : first[axis] + box[axis];
    if (place[axis] < end || axis + 1 == rank) {
      return;
    }
    place[axis] = is_im2col ? lower[axis] : first[axis];
  }
}

void TensorMap::read_line(const Place &place, std::span<std::byte, line_bytes> line) const {
  std::ranges::fill(line, std::byte{0});
  const int64_t first = std::max<int64_t>(place[0], 0);
  const int64_t end = std::min<int64_t>(place[0] + box[0], extents[0]);
  if (place[0] * strides[0] % piece_bytes != 0) {
    report("a box starts off a 16-byte boundary");
  }
  bool is_inside = first < end;
  Word start = address + first * strides[0];
  for (size_t axis = 1; axis < rank; ++axis) {
    is_inside = is_inside && place[axis] >= 0 && place[axis] < extents[axis];
    start += place[axis] * strides[axis];
  }
  if (is_inside) {
    const size_t bytes = (end - first) * strides[0];
    std::memcpy(&line[(first - place[0]) * strides[0]], global_at(start, bytes, 1), bytes);
  }
  for (size_t offset = 0; rounds_to_tf32 && offset < line_bytes; offset += sizeof(float)) {
    auto &bits = reinterpret_cast<uint32_t &>(line[offset]);
    bits = Tf32::round(bits, /*is_to_even=*/true);
  }
}

}  // namespace shim

namespace frit::runtime::cuda {
namespace {

// Of CUtensorMapDataType.
constexpr int tfloat32 = 11;
constexpr std::array<unsigned, 12> element_bytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 0, 4};

// Checks what the driver's manual asks of both kinds of map. `map` has the rest.
Result encode(EncodedMap *encoded, shim::TensorMap map, int type, uint32_t rank, Address address,
              const uint64_t *extents, const uint64_t *strides, const uint32_t *steps,
              bool has_usual_layout) {
  map.address = reinterpret_cast<shim::Word>(address);
  map.rank = rank;
  map.rounds_to_tf32 = type == tfloat32;
  bool is_valid = map.address % 16 == 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    map.extents[axis] = extents[axis];
    map.strides[axis] = axis == 0 ? element_bytes.at(type) : strides[axis - 1];
    map.steps[axis] = steps[axis];
    is_valid = is_valid && extents[axis] > 0 && extents[axis] >> 32 == 0 && steps[axis] > 0 &&
               steps[axis] <= 8 && (axis == 0 || map.strides[axis] % 16 == 0) &&
               map.strides[axis] >> 40 == 0;
    has_usual_layout = has_usual_layout && (map.is_im2col || steps[axis] == 1);
  }
  if (!has_usual_layout || map.box[0] * map.strides[0] != shim::line_bytes) {
    std::fputs("CUDA shim: it knows only dense boxes of swizzled 128-byte lines\n", stderr);
    return invalid_value;
  }
  static_assert(sizeof(map) <= sizeof(*encoded));
  std::memcpy(encoded->opaque.data(), &map, sizeof(map));
  return is_valid ? success : invalid_value;
}

}  // namespace

Result cuTensorMapEncodeTiled(EncodedMap *map, int type, uint32_t rank, Address address,
                              const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, int interleave, int swizzle, int /*promotion*/,
                              int fill) {
  const auto is_illegal = [](uint32_t side) { return side == 0 || side > 256; };
  if (rank < 2 || rank > shim::TensorMap::most_axes || std::any_of(box, box + rank, is_illegal)) {
    return invalid_value;
  }
  shim::TensorMap tiles;
  std::copy_n(box, rank, tiles.box.begin());
  return encode(map, tiles, type, rank, address, extents, strides, steps,
                interleave == 0 && swizzle == map_swizzle_128 && fill == 0);
}

Result cuTensorMapEncodeIm2col(EncodedMap *map, int type, uint32_t rank, Address address,
                               const uint64_t *extents, const uint64_t *strides, const int *lower,
                               const int *upper, uint32_t channels, uint32_t pixels,
                               const uint32_t *steps, int interleave, int swizzle,
                               int /*promotion*/, int fill) {
  if (rank < 3 || rank > shim::TensorMap::most_axes || pixels > 1024) {
    return invalid_value;
  }
  shim::TensorMap windows{.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels)},
                          .is_im2col = true};
  // The corners of the position axes share 16 bits.
  const int limit = 1 << (16 / (rank - 2) - 1);
  for (size_t axis = 1; axis + 1 < rank; ++axis) {
    const auto [least, most] = std::minmax(lower[axis - 1], upper[axis - 1]);
    const bool is_empty = static_cast<int64_t>(extents[axis]) + upper[axis - 1] <= lower[axis - 1];
    if (least < -limit || most >= limit || is_empty) {
      return invalid_value;
    }
    windows.lower[axis] = static_cast<int16_t>(lower[axis - 1]);
    windows.upper[axis] = static_cast<int16_t>(upper[axis - 1]);
  }
  return encode(map, windows, type, rank, address, extents, strides, steps,
                interleave == 0 && swizzle == map_swizzle_128 && fill == 0);
}

}  // namespace frit::runtime::cuda
