#pragma once

#include "ir/graph.h"

// kn2row, for a convolution of few filters with strides of 1: the product of each pixel with each
// tap, and then a sum of shifted views of those.

namespace frit {

// Whether it has one group, strides of 1, and no negative padding.
bool slides_by_one(const Node &convolution);

// As [channels, taps * filters].
Value taps_side_by_side(Graph &graph, const Node &convolution);

// The products of each tap and filter are a plane, so that the sum reads them in whole vectors. The
// pixels of an enlarged image are multiplied once.
Value by_kn2row(Graph &graph, const Node &convolution);

}  // namespace frit
