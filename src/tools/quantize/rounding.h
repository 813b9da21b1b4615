#pragma once

#include <optional>

#include "quantize/layers.h"

namespace frit::tools {

// [columns, depth] and [columns, groups]. Codes of 4 bits are two to a byte, and count from -8.
struct QuantizedWeight {
  Tensor codes;
  Tensor scales;
};

ElementType codes_type(Format format);
Shape codes_shape(const Layer &layer, Format format);
ElementType scales_type(Format format);
Shape scales_shape(const Layer &layer, Format format);

// The side of the squares of a layer's moments, or 0 if it has none.
int64_t moment_side(const Layer &layer);

// Nothing if a weight is not finite. With `limits_pairs`, no two neighbours among a column's codes
// add up to more than 128, which a processor that has no VNNI multiplies quickest.
std::optional<QuantizedWeight> round_weight(const Layer &layer, const Tensor &weight, Format format,
                                            bool limits_pairs);

// The layer's matrix in f32: as it is, or as the codes have it, less any smoothing.
Tensor matrix_of(const Layer &layer, const Tensor &weight);
Tensor matrix_of(const Layer &layer, const QuantizedWeight &weight, Format format);

}  // namespace frit::tools
