#include "schedules/cuda/gemm/strided_views.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/layout.h"

namespace frit::cuda {

bool is_strided(const Graph &graph, Value operand, int first, int run) {
  const auto [source, indices] = view_of(graph, operand);
  const Shape &shape = graph[operand].shape;
  const Dim address = flatten(indices, graph[source].shape);
  Indices corner = axes_of(shape);
  std::fill(corner.begin() + first, corner.end(), 0);
  const Dim origin = address.substitute(corner);
  const auto strides = strides_of(address - origin, shape);
  const auto is_whole = [&](const Dim &step) { return always_divides(run, step); };
  if (strides && (strides->back() == 1 || shape.back() == 1) && is_whole(origin) &&
      std::all_of(strides->begin(), strides->end() - 1, is_whole)) {
    return true;
  }
  if (class_of(graph[source].op) == OpClass::source || !is_whole(shape.back())) {
    return false;
  }
  const auto stored = store_strides(graph, operand, loops_of(graph[source]));
  return stored && !stored->empty() && stored->back() == 1;
}

}  // namespace frit::cuda
