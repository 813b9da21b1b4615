#pragma once

#include <algorithm>

#include "ir/graph.h"

// A convolution's padding, for the lowerings that apply it themselves.

namespace frit {

// Its "before" or its "after", for every axis of the image.
inline Shape padding_of(const Node &convolution, const char *side) {
  Shape all(convolution.rank());
  std::ranges::copy(convolution.dims(side), all.begin() + 1);
  return all;
}

// Whether none of it is negative, which would crop the image.
inline bool never_crops(const Node &convolution) {
  const auto is_padding = [](const Dim &amount) { return always_at_most(0, amount); };
  return std::ranges::all_of(convolution.dims("before"), is_padding) &&
         std::ranges::all_of(convolution.dims("after"), is_padding);
}

}  // namespace frit
