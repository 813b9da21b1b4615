#pragma once

#include "ir/graph.h"

// kn2row, for a convolution of few filters with strides of 1: the product of each pixel with each
// tap, and then a sum of shifted views of those.

namespace frit {

// Whether it has one group, strides of 1, and no negative padding.
bool slides_by_one(const Node &convolution);

// As [channels, taps * filters].
Value taps_side_by_side(Graph &graph, const Node &convolution);

// Surrounds [batch, positions..., anything] with the convolution's padding.
Value with_padding(Graph &graph, Value image, const Node &convolution);

// Of the products [batch, positions..., taps * filters], which have that padding.
Value sum_of_taps(Graph &graph, Value products, const Node &convolution);

}  // namespace frit
