#include "schedules/cuda/gemm/strided_views.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/layout.h"

namespace frit::cuda {

bool is_strided(const Graph &graph, Value operand, int first, std::initializer_list<int> dense) {
  const auto [source, indices] = view_of(graph, operand);
  const Shape &shape = graph[operand].shape;
  const Dim address = flatten(indices, graph[source].shape);
  Indices corner = axes_of(shape);
  std::fill(corner.begin() + first, corner.end(), 0);
  const auto strides = strides_of(address - address.substitute(corner), shape);
  const auto is_dense = [&](int axis) { return strides->at(axis) == 1 || shape[axis] == 1; };
  if (strides && std::ranges::any_of(dense, is_dense)) {
    return true;
  }
  if (class_of(graph[source].op) == OpClass::source) {
    return false;
  }
  const auto stored = store_strides(graph, operand, loops_of(graph[source]));
  return stored && !stored->empty() && stored->back() == 1;
}

}  // namespace frit::cuda
