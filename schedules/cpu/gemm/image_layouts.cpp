#include "schedules/cpu/gemm/image_layouts.h"

#include <algorithm>
#include <numeric>

#include "ir/compose.h"
#include "kernel/fusion.h"
#include "kernel/layout.h"
#include "kernel/strides.h"

namespace frit::cpu {

Value channels_last(Graph &graph, Value image) {
  // What is computed with its channels first may be stored so, wherever it was read from.
  const bool is_transposed =
      fastest_axis(address_of(graph, image), graph[image].shape) != graph[image].rank() - 1;
  return is_transposed || is_planar(graph, image) ? stored_copy(graph, image) : image;
}

// A transposed image of a few channels is padded as it lies, since a patch is read an element at a
// time anyway. Of more, each element would be in a line of the cache of its own.
void pad_in_memory(Graph &graph, Node &convolution) {
  const Shape none(convolution.rank() - 2);
  if (convolution.dims("before") == none && convolution.dims("after") == none) {
    return;
  }
  Value image = convolution.operands[0];
  const bool is_deep = always_at_most(32, graph[convolution.operands[1]].shape.rbegin()[1]);
  const auto permutation = is_deep ? std::nullopt : permutation_of(graph, image);
  if (permutation) {
    image = view_of(graph, image).source;
  } else if (is_deep && always_at_most(graph[image].shape.rbegin()[1], 12)) {
    image = channels_last(graph, image);  // Lines so short would make small tiles of a transpose.
  }
  Shape before(convolution.rank());
  Shape after(convolution.rank());
  for (size_t axis = 0; axis < none.size(); ++axis) {
    const size_t from = permutation ? permutation->at(axis + 1) : axis + 1;
    before[from] = convolution.dims("before")[axis];
    after[from] = convolution.dims("after")[axis];
    if (!always_at_most(0, before[from]) || !always_at_most(0, after[from])) {
      return;
    }
  }
  image = padded(graph, image, before, after, convolution.layer);
  convolution.operands[0] = permutation ? transpose(graph, image, *permutation) : image;
  convolution.attributes["before"] = convolution.attributes["after"] = none;
}

bool would_thrash(const Graph &graph, Value result) {
  constexpr int64_t set_stride = 1024;
  constexpr int64_t ways = 8;
  Value source = view_of(graph, result).source;
  const auto strides = graph[source].rank() > 2
                           ? store_strides(graph, result, as_matrix(graph[source].shape))
                           : std::nullopt;
  while (class_of(graph[source].op) == OpClass::map) {
    source = std::ranges::max(graph[source].operands, {}, [&](Value operand) {
      return graph[operand].op == Op::reindex ? -1 : operand;
    });
  }
  return strides && graph[source].op == Op::convolution && is_gemm(graph[source]) &&
         at_most(graph[source].shape.back(), 64) *
                 std::gcd(strides->back().constant().value_or(1), set_stride) >
             ways * set_stride;
}

}  // namespace frit::cpu
