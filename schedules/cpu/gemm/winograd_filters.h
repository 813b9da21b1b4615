#pragma once

#include "ir/graph.h"
#include "schedules/cpu/gemm/winograd.h"
#include "target/target.h"

namespace frit::cpu {

struct WinogradChoice {
  int size = 0;      // of its tiles, or 0 if the algorithm does not pay
  double share = 1;  // of the plain convolution's products
};

// For a dense convolution of images in f32, with no stride.
WinogradChoice choose_winograd(const Shape &result, const Shape &filters, const Shape &dilations,
                               const Target &target);

// Marks a convolution `winograd`, and gives it its filters as it then takes them.
void use_winograd(Graph &graph, Node &convolution, int size);

}  // namespace frit::cpu
