#include "schedules/cuda/attention/dense_rows.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/accesses.h"
#include "kernel/ports.h"
#include "kernel/strides.h"
#include "schedules/cuda/mma/plain_operands.h"

namespace frit::cuda {

std::optional<Value> row_gather_behind(const Graph &graph, Value value) {
  while (graph[value].op == Op::reindex || graph[value].op == Op::cast) {
    value = graph[value].operands[0];
  }
  return graph[value].op == Op::gather && takes_whole_rows(graph, graph[value])
             ? std::optional(value)
             : std::nullopt;
}

std::optional<DenseRows> as_dense_rows(const Fusion &fusion, size_t operand, ElementType type) {
  const Operand &own = fusion.operands[operand];
  if (const auto matrix = as_plain_matrix(own, type)) {
    return DenseRows{
        own.input, own.is_aligned, {matrix->origin}, {{matrix->origin, matrix->stride}}};
  }
  const Graph &kernel = *fusion.kernel;
  const Value value = fusion.anchor.value().operands[operand];
  const auto found = row_gather_behind(kernel, value);
  if (!found || !is_plain_load(kernel, kernel[*found].operands[0]) ||
      bytes_of(kernel[*found].type) < bytes_of(type)) {
    return std::nullopt;
  }
  const Node &gather = kernel[*found];
  const int last = static_cast<int>(own.shape.size()) - 1;
  Indices indices = accesses_of(kernel, value, axes_of(own.shape)).at(0).indices;
  Indices places = substitute(view_of(kernel, gather.operands[1]).indices, indices);
  const bool has_one_index = !varies_along(places, last);

  // The row that is picked stands in for the key.
  Operand table{.shape = own.shape};
  table.shape[last - 1] = kernel[gather.operands[0]].shape[gather.integer("axis")];
  indices[gather.integer("axis")] = 0;
  const bool is_only_picked = !varies_along(indices, last - 1);
  indices[gather.integer("axis")] = axes_of(table.shape)[last - 1];
  const Read read = accesses_of(kernel, gather.operands[0], indices).at(0);
  table.type = kernel[read.value].type;
  table.address = flatten(read.indices, kernel[read.value].shape);
  const auto matrix = has_one_index && is_only_picked ? as_plain_matrix(table, type) : std::nullopt;
  if (!matrix) {
    return std::nullopt;
  }
  places.push_back(matrix->origin);
  const std::vector<Value> inputs = kernel.nodes_of(Op::input);
  const auto input = static_cast<size_t>(std::ranges::find(inputs, read.value) - inputs.begin());
  return DenseRows{input, ports_of_kernel(kernel)[input].is_aligned, places};
}

}  // namespace frit::cuda
