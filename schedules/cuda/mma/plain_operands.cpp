#include "schedules/cuda/mma/plain_operands.h"

#include <algorithm>

#include "ir/index_map.h"

namespace frit::cuda {
std::optional<Strided> as_strided(const Operand &operand, ElementType type, size_t first,
                                  size_t dense) {
  const int piece = piece_of(type);
  // The instruction for bytes takes one operand signed.
  const bool has_type =
      operand.type == type || (operand.type == ElementType::i8 && type == ElementType::u8);
  if (!operand.address || !has_type || element_count(operand.shape).range().min == 0) {
    return std::nullopt;
  }
  Indices corner = axes_of(operand.shape);
  std::fill(corner.begin() + static_cast<ptrdiff_t>(first), corner.end(), 0);
  const Dim origin = operand.address->substitute(corner);
  auto strides = strides_of(*operand.address - origin, operand.shape);
  if (!strides || strides->at(dense) != 1 || !always_divides(piece, origin)) {
    return std::nullopt;
  }
  for (size_t axis = first; axis < strides->size(); ++axis) {
    Dim &stride = strides->at(axis);
    stride = operand.shape[axis] == 1 ? piece : stride;
    if (axis != dense && !(always_divides(piece, stride) && always_at_most(1, stride))) {
      return std::nullopt;
    }
  }
  return Strided{origin, *strides};
}

int piece_of(ElementType type) {
  return 16 / bytes_of(type);
}

int panel_depth_of(ElementType type) {
  return 8 * piece_of(type);
}

std::optional<PlainMatrix> as_plain_matrix(const Operand &operand, ElementType type,
                                           bool is_transposed) {
  const size_t first = operand.shape.size() - 2;
  const size_t along = is_transposed ? first : first + 1;
  const size_t down = is_transposed ? first + 1 : first;
  const auto strided = as_strided(operand, type, first, along);
  if (!strided) {
    return std::nullopt;
  }
  return PlainMatrix{&operand, operand.shape[along], operand.shape[down], strided->strides[down],
                     strided->origin};
}

// The third axis steps through the whole buffer, 16 bytes a time. So one map serves any batch axes,
// however they are broadcast or grouped.
void map_matrix(TensorCoreTemplate &user, const std::string &name, const PlainMatrix &matrix,
                int box_rows) {
  const Operand &operand = *matrix.operand;
  const int piece = piece_of(operand.type);
  user.grid.maps.push_back(
      {.name = name + "_map",
       .input = operand.input,
       .type = user.instruction.loads,
       .extents = {matrix.length, matrix.rows, ceil_divide(operand.elements, piece)},
       .strides = {matrix.stride * bytes_of(operand.type), 16},
       .box = {panel_depth_of(operand.type), box_rows, 1}});
  user.origins[name + "_origin"] = matrix.origin / piece;
  require_alignment(user.grid, operand);
}

std::optional<TensorMap> map_image(const Node &convolution, const Shape &taps, const Operand &image,
                                   const MatrixInstruction &instruction) {
  const size_t rank = image.shape.size();
  const int element_bytes = bytes_of(image.type);
  const auto strided = as_strided(image, instruction.operands, 0, rank - 1);
  // A volume leaves no axis for its groups.
  const int64_t groups = taps.size() < 3 ? convolution.integer("groups") : 1;
  if (!strided || taps.empty() || taps.size() > 3) {
    return std::nullopt;
  }
  TensorMap map{.name = "left_map",
                .input = image.input,
                .type = instruction.loads,
                .offset = strided->origin * element_bytes,
                .extents = {image.shape.rbegin(), image.shape.rend()},
                .box = {panel_depth_of(image.type)}};
  for (size_t axis = rank - 1; axis-- > 0;) {
    map.strides.push_back(strided->strides[axis] * element_bytes);
  }
  for (size_t axis = taps.size(); axis-- > 0;) {
    const Dim reach = (taps[axis] - 1) * convolution.dims("dilations")[axis];
    const auto window =
        static_extents({convolution.dims("before")[axis], reach, convolution.dims("after")[axis],
                        convolution.dims("strides")[axis]});
    if (!window) {
      return std::nullopt;
    }
    map.lower.push_back(-window->at(0));
    map.upper.push_back(window->at(2) - window->at(1));
    // The corners of the descriptor are signed, and a tap's offset is not, in so many values.
    const int64_t values = taps.size() == 3 || groups > 1 ? 32 : 256;
    const auto fits = [&](int64_t corner) { return corner >= -values / 2 && corner < values / 2; };
    if (!fits(-window->at(0)) || !fits(window->at(2) - window->at(1)) || window->at(1) >= values ||
        window->back() > 8) {
      return std::nullopt;
    }
    map.steps.push_back(window->at(3));
  }
  if (taps.size() == 1) {
    map.extents.insert(map.extents.begin() + 2, 1);
    map.strides.push_back(Dim(map.strides.back()));
  }
  if (groups > 1) {
    // Past a group's channels the copy gives zeros, so no other group's reach its sums.
    map.extents[0] = map.extents[0] / groups;
    map.extents.emplace_back(groups);
    map.strides.push_back(map.extents[0] * element_bytes);
  }
  map.lower.resize(map.extents.size() - 2, 0);
  map.upper.resize(map.lower.size(), 0);
  map.steps.resize(map.lower.size(), 1);
  return map;
}

void require_alignment(Grid &grid, const Operand &operand) {
  if (!operand.is_aligned) {
    grid.aligned.push_back(operand.input);
  }
}

}  // namespace frit::cuda
