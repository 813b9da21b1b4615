#include "schedules/cuda/mma/plain_copies.h"

#include <algorithm>
#include <bit>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/machine.h"

namespace frit::cuda {

bool is_strided(const Graph &graph, Value operand, int first, int run) {
  const Value source = view_of(graph, operand).source;
  const Shape &shape = graph[operand].shape;
  const Dim address = address_of(graph, operand);
  Indices corner = axes_of(shape);
  std::fill(corner.begin() + first, corner.end(), 0);
  const Dim origin = address.substitute(corner);
  const auto strides = strides_of(address - origin, shape);
  const auto is_whole = [&](const Dim &step) { return always_divides(run, step); };
  if (strides && (strides->back() == 1 || shape.back() == 1) && is_whole(origin) &&
      std::all_of(strides->begin(), strides->end() - 1, is_whole)) {
    return true;
  }
  return class_of(graph[source].op) != OpClass::source && is_whole(shape.back()) &&
         can_store_rows(graph, operand);
}

Value rounded_up(Graph &graph, Value value, size_t axis, int run) {
  const Shape shape = graph[value].shape;
  Shape after(shape.size());
  // TMA is twice as slow on runs that straddle lines of the cache.
  const auto channels = static_cast<uint64_t>(nominal(shape[axis]));
  const auto multiple =
      std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(channels)), run, 8 * run);
  after[axis] = max(ceil_divide(shape[axis], multiple) * multiple - shape[axis], 0);
  return padded(graph, value, Shape(shape.size()), after);
}

Value PlainCopies::of(Graph &graph, Value matrix, int run, const std::string &layer) {
  const Shape shape = graph[matrix].shape;
  const auto [source, indices] = view_of(graph, matrix);
  Shape distinct = shape;
  Indices places = axes_of(shape);
  for (int axis = 0; axis + 2 < std::ssize(shape); ++axis) {
    if (!varies_along(indices, axis)) {
      distinct[axis] = min(shape[axis], 1);
      places[axis] = 0;
    }
  }
  const std::pair key(source, text_of(shape) + text_of(indices));
  if (!copies_.contains(key)) {
    const Value once = reindex(graph, matrix, distinct, axes_of(distinct));
    const bool is_whole = always_divides(run, shape.back());
    const Value rows = is_whole ? once : rounded_up(graph, once, shape.size() - 1, run);
    copies_[key] = are_stored_ ? stored_copy(graph, rows) : graph.add(Op::copy, {rows}, {}, layer);
  }
  return reindex(graph, copies_.at(key), shape, places);
}

}  // namespace frit::cuda
