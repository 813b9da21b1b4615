#pragma once

#include <optional>

#include "ir/graph.h"

// A matmul by an image's patches, as the gradient of a convolution's filters is. TMA walks the
// pixels of the depth itself, so the patches are never copied.

namespace frit::cuda {

// A matrix of dense rows, which lie as the pixels of images do. Addresses are in elements.
struct PixelRows {
  Dim origin;     // over the operand's other axes
  Shape extents;  // two to four, the slowest first
  Shape strides;
};

// Of the last two axes. Nothing unless all keeps to multiples of `run`, or if one stride would do.
std::optional<PixelRows> as_pixel_rows(const Dim &address, const Shape &shape, int run);
// Of a matmul's right operand, if that has 16 bits.
std::optional<PixelRows> as_pixel_rows(const Graph &graph, const Node &matmul);

// Makes a batch of the taps whose channels are not side by side, which leaves such rows.
std::optional<Value> with_taps_as_batch(Graph &graph, const Node &matmul);

// Split-K in up to `parts` shares, each of whole images or whole lines.
Value split_pixels(Graph &graph, const Node &matmul, const Shape &pixels, int64_t parts);

}  // namespace frit::cuda
