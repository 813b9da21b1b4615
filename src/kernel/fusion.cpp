#include "kernel/fusion.h"

#include <algorithm>

#include "kernel/accesses.h"
#include "kernel/element_loops.h"
#include "kernel/layout.h"
#include "kernel/ports.h"
#include "kernel/stages.h"
#include "kernel/strip_sums.h"

namespace frit {
namespace {

std::optional<Dim> largest_read(const Graph &kernel, Value value, const Indices &indices) {
  std::optional<Dim> address;
  int64_t largest = 0;
  std::vector<Read> reads = accesses_of(kernel, value, indices);
  for (size_t next = 0; next < reads.size(); ++next) {
    const Read read = reads[next];
    const Node &node = kernel[read.value];
    if (node.op == Op::gather && node.integer("axis") < node.rank() - 1) {
      // Whole rows move through memory much as if they were taken in order.
      const std::vector<Read> rows = accesses_of(kernel, node.operands[0], read.indices);
      reads.insert(reads.end(), rows.begin(), rows.end());
    } else if (const int64_t size = element_count(node.shape).range().max;
               node.op == Op::input && size > largest) {
      address = flatten(read.indices, node.shape);
      largest = size;
    }
  }
  return address;
}

std::vector<Operand> describe_operands(const Graph &kernel, const Node &anchor) {
  std::vector<Operand> operands;
  for (const Value value : anchor.operands) {
    const Loops loops = operand_loops(kernel, anchor, operands.size());
    operands.push_back(describe_operand(kernel, value, loops.extents, loops.indices));
  }
  return operands;
}

}  // namespace

Operand describe_operand(const Graph &kernel, Value value, const Shape &shape,
                         const Indices &indices) {
  Operand operand{.shape = shape, .type = kernel[value].type};
  if (is_plain_load(kernel, value)) {
    const std::vector<Value> inputs = kernel.nodes_of(Op::input);
    const Read read = accesses_of(kernel, value, indices).at(0);
    operand.type = kernel[read.value].type;
    operand.address = flatten(read.indices, kernel[read.value].shape);
    operand.input = std::ranges::find(inputs, read.value) - inputs.begin();
    operand.elements = element_count(kernel[read.value].shape);
    const KernelPort port = ports_of_kernel(kernel)[operand.input];
    operand.is_aligned = port.is_aligned;
    operand.is_fixed = port.is_fixed;
  }
  operand.main_address = largest_read(kernel, value, indices);
  return operand;
}

std::optional<int64_t> Operand::step(int axis) const {
  if (!address) {
    return std::nullopt;
  }
  Indices next = axes_of(shape);
  next.at(axis) = next.at(axis) + 1;
  return (address->substitute(next) - *address).constant();
}

bool Operand::is_dense(int axis, int64_t length) const {
  if (!address) {
    return false;
  }
  Indices first = axes_of(shape);
  first.at(axis) = Dim::axis(axis, ceil_divide(shape[axis], length)) * length;
  Indices inside = first;
  const Dim offset = Dim::axis(static_cast<int>(shape.size()), min(shape[axis], length));
  inside[axis] = inside[axis] + offset;
  return address->substitute(inside) - address->substitute(first) == offset;
}

int Fusion::parameter(const std::string &name, const std::vector<int> &candidates) const {
  return parameters->declare(name, candidates);
}

int Fusion::parameter(const std::string &name, int chosen, std::vector<int> candidates) const {
  std::erase(candidates, chosen);
  candidates.insert(candidates.begin(), chosen);
  return parameter(name, candidates);
}

Fusion describe_fusion(const Graph &kernel, const Machine &machine,
                       ScheduleParameters &parameters) {
  Fusion fusion{.kernel = &kernel,
                .machine = &machine,
                .parameters = &parameters,
                .target = machine.target,
                .is_multi_tensor = is_multi_tensor(kernel)};
  for (Value value = 0; value < kernel.size(); ++value) {
    const Node &node = kernel[value];
    fusion.is_users |=
        node.attributes.contains("schedule") || (is_anchor(node.op) && is_user_layer(node.op));
  }
  if (has_stages(kernel)) {
    return fusion;
  }
  const std::optional<Value> anchor = anchor_of(kernel);
  fusion.loops = anchor ? loops_of(kernel[*anchor]) : element_loops(kernel);
  fusion.extents = {fusion.loops.extents.rbegin(), fusion.loops.extents.rend()};
  if (!anchor) {
    return fusion;
  }
  const Node &node = kernel[*anchor];
  fusion.anchor = node;
  fusion.operands = describe_operands(kernel, node);
  if (const auto matmuls = kernel.nodes_of(Op::matmul);
      matmuls.size() == 2 && matmuls[0] == anchor) {
    const std::vector<Operand> twin = describe_operands(kernel, kernel[matmuls[1]]);
    fusion.operands.insert(fusion.operands.end(), twin.begin() + 1, twin.end());
  }
  if (node.op == Op::convolution) {
    const Shape &filters = kernel[node.operands[1]].shape;
    fusion.window = {filters.begin(), filters.end() - 2};
  }
  return fusion;
}

std::optional<Value> anchor_of(const Graph &kernel) {
  std::optional<Value> anchor;
  for (Value value = 0; value < kernel.size(); ++value) {
    if (is_anchor(kernel[value].op) && (!anchor || displaces(kernel[value], kernel[*anchor]))) {
      anchor = value;
    }
  }
  return anchor;
}

Loops operand_loops(const Graph &kernel, const Node &anchor, size_t operand) {
  const Shape &shape = kernel[anchor.operands[operand]].shape;
  if (anchor.op == Op::convolution && operand == 1) {
    return as_matrix(shape);
  }
  return {shape, axes_of(shape)};
}

bool is_plain_load(const Graph &kernel, Value value) {
  while (kernel[value].op == Op::reindex || kernel[value].op == Op::cast) {
    value = kernel[value].operands[0];
  }
  return kernel[value].op == Op::input;
}

bool is_gemm(const Node &contraction) {
  return contraction.op == Op::matmul || contraction.integer("groups") == 1;
}

bool is_pointwise(const Graph &graph, const Node &convolution) {
  const Shape &filters = graph[convolution.operands[1]].shape;
  const Shape ones(filters.size() - 2, 1);
  const Shape none(ones.size());
  return is_gemm(convolution) && Shape(filters.begin(), filters.end() - 2) == ones &&
         convolution.dims("strides") == ones && convolution.dims("before") == none &&
         convolution.dims("after") == none;
}

Fusion by_groups(Fusion fusion) {
  const Dim groups = fusion.anchor.value().dim("groups");
  const Shape extents = {groups, fusion.loops.extents[0], fusion.loops.extents[1] / groups};
  const Indices axes = axes_of(extents);
  fusion.loops = {extents,
                  substitute(fusion.loops.indices, {axes[1], axes[0] * extents[2] + axes[2]})};
  fusion.extents = {extents.rbegin(), extents.rend()};
  return fusion;
}

Dim depth_run(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  return fusion.operands[0].shape.back() / (anchor.op == Op::matmul ? 1 : anchor.dim("groups"));
}

int at_most(const Dim &extent, int64_t limit) {
  return static_cast<int>(std::max<int64_t>(std::min(extent.range().max, limit), 1));
}

}  // namespace frit
