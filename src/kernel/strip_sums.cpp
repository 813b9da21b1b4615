#include "kernel/strip_sums.h"

#include "kernel/fusion.h"
#include "kernel/layout.h"

namespace frit {

bool is_epilogue_sum(const Graph &kernel, Value output) {
  return is_strip_sum(kernel[output]) && kernel[anchor_of(kernel).value()].op != Op::reduce;
}

Loops strips_of(const Node &contraction, const Dim &height) {
  const Loops loops = loops_of(contraction);
  const size_t rows = loops.extents.size() - 2;
  Shape extents = loops.extents;
  extents[rows] = extents[rows] / height;
  extents.push_back(height);
  Indices place = axes_of(extents);
  place[rows] = place[rows] * height + place.back();
  place.pop_back();
  return {extents, substitute(loops.indices, place)};
}

Loops terms_of(const Graph &graph, const Node &sum) {
  const Dim &height = graph[sum.operands[0]].shape.back();
  const size_t rows = sum.shape.size() - 2;
  Shape extents = sum.shape;
  extents[rows] = extents[rows] * height;
  Indices term = axes_of(extents);
  term.push_back(term[rows] % height);
  term[rows] = term[rows] / height;
  return {extents, term};
}

}  // namespace frit
