#include "schedules/cuda/gemm/align_operands.h"

#include <algorithm>
#include <numeric>

#include "ir/codes.h"
#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/machine.h"
#include "kernel/strides.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/gemm/patches.h"
#include "schedules/cuda/mma/plain_copies.h"
#include "schedules/cuda/mma/plain_operands.h"

namespace frit::cuda {
namespace {

// Moves the taps of the position axes from `first` on into the channels.
Value with_taps_from(Graph &graph, Node node, size_t first, int run) {
  const Shape filters = graph[node.operands[1]].shape;
  const size_t axes = filters.size() - 2;
  Shape before(axes + 2);
  Shape after(axes + 2);
  Shape shape = graph[node.operands[0]].shape;
  for (size_t axis = first; axis < axes; ++axis) {
    before[axis + 1] = node.dims("before")[axis];
    after[axis + 1] = node.dims("after")[axis];
    shape[axis + 1] = node.shape[axis + 1];
  }
  const Shape taps = {filters.begin() + static_cast<ptrdiff_t>(first), filters.end() - 1};
  shape.back() = element_count(taps);

  Indices indices = axes_of(shape);
  const Indices parts = unflatten(indices.back(), taps);
  indices.back() = parts.back();
  Shape window = filters;
  window[axes] = shape.back();
  for (size_t axis = first; axis < axes; ++axis) {
    indices[axis + 1] = indices[axis + 1] * node.dims("strides")[axis] +
                        parts[axis - first] * node.dims("dilations")[axis];
    window[axis] = 1;
  }
  for (const std::string key : {"strides", "dilations", "before", "after"}) {
    Shape values = node.dims(key);
    std::fill(values.begin() + static_cast<ptrdiff_t>(first), values.end(),
              key == "before" || key == "after" ? 0 : 1);
    node.attributes[key] = values;
  }
  const Value image =
      reindex(graph, padded(graph, node.operands[0], before, after), shape, indices);
  node.operands = {graph.add(Op::copy, {rounded_up(graph, image, axes + 1, run)}, {}, node.layer),
                   rounded_up(graph, reshape(graph, node.operands[1], window), axes, run)};
  return graph.add(std::move(node));
}

Node with_whole_runs(Graph &graph, Node node, int run) {
  const size_t last = node.rank() - 1;
  Shape shape = graph[node.operands[0]].shape;
  shape.back() = node.dim("groups");
  shape.push_back(graph[node.operands[1]].shape[last - 1]);
  const Value image = rounded_up(graph, reshape(graph, node.operands[0], shape), last + 1, run);
  shape.pop_back();
  shape.back() = node.dim("groups") * graph[image].shape.back();
  node.operands = {graph.add(Op::copy, {reshape(graph, image, shape)}, {}, node.layer),
                   rounded_up(graph, node.operands[1], last - 1, run)};
  return node;
}

std::optional<Value> align_convolution(Graph &graph, Node node,
                                       const MatrixInstruction &instruction) {
  if (node.rank() < 3 || (!is_gemm(node) && !has_wide_groups(graph, node))) {
    return std::nullopt;
  }
  const int run = piece_of(instruction.operands);
  const Shape filters = graph[node.operands[1]].shape;
  const int64_t channels = filters.rbegin()[1].evaluate({});
  const int64_t line = filters.rbegin()[2].evaluate({});
  const Node whole = channels % run == 0 ? node : with_whole_runs(graph, node, run);
  // TMA takes as long for a short pixel as for a full one, and longer for one that ends mid-sector.
  const bool has_taps = line > 1 && !suits_halo(graph, whole, instruction);
  const bool is_short = has_taps && line <= 8 && channels < 4 * run + (line >= 5 ? 1 : 0);
  if (!is_gemm(node) || (channels >= 16 && !is_short)) {
    const bool is_ragged = has_taps && channels % (2 * run) == run && channels < 32 * run;
    return graph.add(is_ragged ? with_whole_runs(graph, node, run) : whole);
  }
  size_t first = filters.size() - 3;
  while (first > 0 && always_at_most(filters[first - 1], node.dims("strides")[first - 1])) {
    --first;
  }
  return with_taps_from(graph, node, first, run);
}

// Gives a large matmul operands that TMA can bring, by copying those that it cannot: views with no
// strides, such as an image's windows; rows that start off its boundaries, as most vocabularies'
// do; and a depth that is not dense, if the instruction cannot transpose.
Value plain_operand(Graph &graph, const Node &matmul, size_t side,
                    const MatrixInstruction &instruction, PlainCopies &copies) {
  const Value operand = matmul.operands[side];
  const Shape shape = graph[operand].shape;
  const int last = matmul.rank() - 1;
  const int run = piece_of(instruction.operands);
  const Dim address = main_address(graph, operand);
  const double down = stride_along(address, shape, last - 1);
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (instruction.transposes ? down == 1 && stride_along(address, shape, last) != 1 : side == 1) {
    std::swap(order[last - 1], order[last]);
  }
  const Value matrix = transpose(graph, operand, order);
  const Node &source = graph[view_of(graph, matrix).source];
  const bool is_converted = source.op == Op::input && source.type != instruction.operands;
  if (!is_converted && is_strided(graph, matrix, last - 1, run)) {
    return operand;
  }
  return transpose(graph, copies.of(graph, matrix, run, matmul.layer), order);
}

// Threads that copy an operand themselves wait for memory at each step of the depth.
bool repays_copies(const Graph &graph, const Node &matmul, bool has_weights) {
  const Dim &rows = matmul.shape.rbegin()[1];
  if (always_at_most(rows, 8) && (has_weights || stages_rows(graph, matmul))) {
    return false;
  }
  // Few columns, or the rows of what would be a GEMV, take as long as a tile's worth.
  const double empty = std::max(32 / std::max(nominal(matmul.shape.back()), 1.0), 1.0) *
                       (always_at_most(rows, 8) ? 8 : 1);
  const double depth = nominal(graph[matmul.operands[0]].shape.back());
  return depth >= 512 ||
         nominal(element_count(matmul.shape)) * empty * depth >= (depth >= 256 ? 4e6 : 1e8);
}

}  // namespace

Graph align_operands(const Graph &graph, const Target &target) {
  const std::vector<bool> known = known_at_load(graph);
  PlainCopies copies;
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (class_of(node.op) != OpClass::contraction || node.attributes.contains("schedule") ||
        element_count(result[node.operands[0]].shape).range().min == 0) {
      return std::nullopt;
    }
    const auto instruction = gemm_instruction(result, node, target);
    if (!instruction || node.attributes.contains("epsilon") || has_codes(node)) {
      return std::nullopt;
    }
    const int run = piece_of(instruction->operands);
    if (node.op == Op::convolution) {
      return align_convolution(result, node, *instruction);
    }
    // Weights are packed anyway, and a depth of whole runs suits every template.
    const bool has_weights = node.rank() == 2 && known[graph[original].operands[1]];
    const int64_t depth = result[node.operands[0]].shape.back().constant().value_or(0);
    const bool is_large = repays_copies(result, node, has_weights);
    if (has_weights && is_hopper(target) && depth % run != 0 && (depth > 4 * run || is_large)) {
      node.operands = {rounded_up(result, node.operands[0], 1, run),
                       rounded_up(result, node.operands[1], 0, run)};
    } else if (is_large) {
      node.operands = {plain_operand(result, node, 0, *instruction, copies),
                       has_weights || picks_matrices(result, node) ||
                               (is_hopper(target) && as_pixel_rows(result, node))
                           ? node.operands[1]
                           : plain_operand(result, node, 1, *instruction, copies)};
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
