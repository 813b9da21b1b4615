#pragma once

#include <optional>

#include "kernel/family.h"
#include "schedules/cuda/mma/tensor_core_template.h"

// Operands that lie in memory as tensor cores take them, so that no thread need touch them.

namespace frit::cuda {

// How many elements there are in 16 bytes, and in a row of a panel of shared memory.
int piece_of(ElementType type);
int panel_depth_of(ElementType type);

// An address as `origin` plus a stride for each of the axes from `first` on.
struct Strided {
  Dim origin;
  Shape strides;
};

// Nothing unless elements are dense along `dense`, and all else keeps to 16-byte boundaries.
std::optional<Strided> as_strided(const Operand &operand, ElementType type, size_t first,
                                  size_t dense);

// The last two axes of an operand, as rows that start on 16-byte boundaries.
struct PlainMatrix {
  const Operand *operand = nullptr;
  Dim length;  // of a row
  Dim rows;
  Dim stride;  // these two are in elements
  Dim origin;  // over the operand's other axes
};

// With `is_transposed`, a row runs along the operand's last axis but one.
std::optional<PlainMatrix> as_plain_matrix(const Operand &operand, ElementType type,
                                           bool is_transposed = false);

// Gives the template `NAME_map`, whose copies bring 128 bytes of `box_rows` rows, and
// `NAME_origin(batch)`.
void map_matrix(TensorCoreTemplate &user, const std::string &name, const PlainMatrix &matrix,
                int box_rows);

// The map of a convolution's image, short of its box's pixels, if TMA can slide that
// window. With one position axis, the image is given a height of 1. With groups, each is an
// image, whose third axis is the batch.
std::optional<TensorMap> map_image(const Node &convolution, const Shape &taps, const Operand &image,
                                   const MatrixInstruction &instruction);

// Leaves to other templates the calls at which the operand is not aligned.
void require_alignment(Grid &grid, const Operand &operand);

}  // namespace frit::cuda
