#include "kernel/strides.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"
#include "ir/stored_copy.h"
#include "kernel/machine.h"

namespace frit {
namespace {

Dim address_for(const Graph &graph, Value value, const Node *reader) {
  const bool is_inlined = reader != nullptr && reader->op == Op::reduce;
  constexpr int deepest = 16;
  const auto size_behind = [&](Value operand) {
    return nominal(element_count(graph[view_of(graph, operand).source].shape));
  };
  const Shape shape = graph[value].shape;
  Indices indices = axes_of(shape);
  for (int depth = 0; depth < deepest; ++depth) {
    const Node &node = graph[value];
    if (node.op == Op::reindex) {
      indices = substitute(node.dims("indices"), indices);
    } else if (node.op == Op::pad) {
      std::ranges::transform(indices, node.dims("before"), indices.begin(), std::minus());
    } else if (node.op == Op::select && uniform_value(graph, node.operands[1])) {
      value = node.operands[2];
      continue;
    } else if (reader != nullptr && is_own_row_op(node)) {
      value = node.operands[0];
      continue;
    } else if (class_of(node.op) != OpClass::map || is_stored_copy(node) ||
               std::ranges::none_of(node.operands, [&](Value operand) {
                 return (is_inlined && node.shape == shape && !uniform_value(graph, operand)) ||
                        2 * size_behind(operand) >= nominal(element_count(node.shape));
               })) {
      break;
    }
    value =
        node.op == Op::pad ? node.operands[0] : std::ranges::max(node.operands, {}, size_behind);
  }
  return flatten(indices, graph[value].shape);
}

}  // namespace

double stride_along(const Dim &address, const Shape &extents, int axis) {
  std::vector<int64_t> place;
  for (const Dim &extent : extents) {
    place.push_back(static_cast<int64_t>(nominal(extent)) / 2);
  }
  // The median passes over the jump at the end of a line. Where most steps repeat an element, as
  // in an upsampling, the mean tells more.
  constexpr int64_t samples = 8;
  const auto last = static_cast<int64_t>(nominal(extents[axis])) - 1;
  const int64_t first = std::clamp<int64_t>(last - samples, 0, place[axis]);
  std::vector<double> steps;
  double total = 0;
  for (place[axis] = first; place[axis] < std::min(first + samples, last);) {
    const double before = nominal(address, place);
    ++place[axis];
    total += steps.emplace_back(std::abs(nominal(address, place) - before));
  }
  if (steps.empty()) {
    return 0;
  }
  std::ranges::sort(steps);
  const double median = steps[(steps.size() - 1) / 2];
  return median > 0 ? median : total / static_cast<double>(steps.size());
}

std::optional<int> fastest_axis(const Dim &address, const Shape &extents) {
  std::optional<int> fastest;
  double least = HUGE_VAL;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const double stride = address.uses_axis(axis) ? stride_along(address, extents, axis) : 0;
    if (stride > 0 && std::max(stride, 1.0) <= least) {
      least = std::max(stride, 1.0);
      fastest = axis;
    }
  }
  return fastest;
}

Dim main_address(const Graph &graph, Value value) {
  return address_for(graph, value, nullptr);
}

Dim rows_address(const Graph &graph, const Node &reader) {
  return address_for(graph, reader.operands[0], &reader);
}

bool takes_whole_rows(const Graph &graph, const Node &gather) {
  const int last = gather.rank() - 1;
  return gather.integer("axis") != last &&
         !varies_along(view_of(graph, gather.operands[1]).indices, last);
}

bool is_planar(const Graph &graph, Value image) {
  const Node &node = graph[image];
  return fastest_axis(main_address(graph, image), node.shape) == node.rank() - 2;
}

}  // namespace frit
