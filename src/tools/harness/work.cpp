#include "harness/work.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/inputs.h"
#include "ir/compose.h"
#include "ir/score_ops.h"
#include "schedules/cpu/gemm/winograd.h"

namespace frit::tools {
namespace {

class Counter {
 public:
  Counter(const Graph &kernel, const SymbolValues &dims)
      : kernel_(kernel), dims_(dims), needed_(kernel.size()) {
    for (const NamedValue &output : kernel.outputs) {
      needed_[output.value] = size_of(view_of(kernel, output.value).source);
    }
    for (Value value = kernel.size() - 1; value >= 0; --value) {
      demand_operands(value);
    }
  }

  double bytes() const {
    double bytes = 0;
    for (const Value input : kernel_.nodes_of(Op::input)) {
      bytes += needed_[input] * bytes_of(kernel_[input].type);
    }
    // A scatter writes its updates alone.
    const std::vector<Value> scatters = kernel_.nodes_of(Op::scatter);
    for (const NamedValue &output : kernel_.outputs) {
      const Value written = scatters.empty() ? view_of(kernel_, output.value).source
                                             : kernel_[scatters[0]].operands[2];
      bytes += size_of(written) * bytes_of(kernel_[output.value].type);
    }
    return bytes;
  }

  // Views and conversions would need no kernel of their own.
  double unfused_bytes() const {
    double bytes = 0;
    for (Value value = 0; value < kernel_.size(); ++value) {
      const Node &node = kernel_[value];
      if (class_of(node.op) <= OpClass::view || node.op == Op::cast || node.op == Op::scatter) {
        continue;
      }
      bytes += needed_[value] * bytes_of(node.type);
      for (const Value operand : node.operands) {
        const double demand = is_anchor(node.op) ? size_of(operand) : needed_[value];
        const Value source = stored_as(operand);
        bytes += std::min(demand, size_of(source)) * bytes_of(kernel_[source].type);
      }
    }
    return bytes;
  }

  double other_operations() const {
    double operations = 0;
    for (Value value = 0; value < kernel_.size(); ++value) {
      const Node &node = kernel_[value];
      if (class_of(node.op) >= OpClass::map && node.op != Op::copy && node.op != Op::cast) {
        operations += node.op == Op::scatter                    ? size_of(node.operands[2])
                      : class_of(node.op) == OpClass::reduction ? size_of(node.operands[0])
                                                                : needed_[value];
      }
    }
    return operations;
  }

  // The extents of all the products that an anchor sums, whose own product is their count.
  std::vector<int64_t> terms_of(const Node &anchor) const {
    const std::vector<int64_t> result = extents_of(anchor.shape, dims_);
    const std::vector<int64_t> right = extents_of(kernel_[anchor.operands[1]].shape, dims_);
    const int64_t columns = std::max<int64_t>(result.back(), 1);
    const int64_t rows = element_count(anchor.shape).evaluate(dims_) / columns;
    if (is_score_op(anchor.op)) {
      const int64_t gate =
          is_gated(anchor) ? kernel_[anchor.operands[6]].shape.back().evaluate(dims_) : 0;
      const int64_t width = anchor.op == Op::attention_gradient ? columns : 0;
      return {rows, right[right.size() - 2], right.back() + gate + width};
    }
    if (anchor.op == Op::attention) {
      return {rows, right[right.size() - 2], right.back() + result.back()};
    }
    const int64_t depth = anchor.op == Op::matmul
                              ? kernel_[anchor.operands[0]].shape.back().evaluate(dims_)
                              : static_cast<int64_t>(size_of(anchor.operands[1])) / columns;
    if (!anchor.attributes.contains("winograd")) {
      return {rows, depth, result.back()};
    }
    // Winograd's products have a row for each tile of the output, and not for each position.
    const Winograd winograd(anchor);
    return {rows / winograd.outputs(), right[2] * winograd.products(), result.back()};
  }

 private:
  double size_of(Value value) const {
    return static_cast<double>(element_count(kernel_[value].shape).evaluate(dims_));
  }

  Value stored_as(Value value) const {
    while (kernel_[value].op == Op::reindex || kernel_[value].op == Op::cast) {
      value = kernel_[value].operands[0];
    }
    return value;
  }

  // A slice or a gather needs no more elements than it makes.
  void demand_operands(Value value) {
    const Node &node = kernel_[value];
    for (const Value operand : node.operands) {
      const double demand = is_anchor(node.op) ? size_of(operand) : needed_[value];
      needed_[operand] = std::min(size_of(operand), needed_[operand] + demand);
    }
  }

  const Graph &kernel_;
  const SymbolValues &dims_;
  std::vector<double> needed_;
};

// With a causal mask, query i sees keys 0 to i. Turned, it is the key i that sees the queries.
double share_of_keys_seen(const Node &attention, int64_t keys, const SymbolValues &dims) {
  int64_t queries = attention.shape[attention.rank() - 2].evaluate(dims);
  if (attention.integer("causal") < 0) {
    std::swap(queries, keys);
  }
  const int64_t rising = std::min(queries, keys);
  const int64_t seen = rising * (rising + 1) / 2 + (queries - rising) * keys;
  return attention.integer("causal") == 0 || seen == 0
             ? 1
             : static_cast<double>(seen) / static_cast<double>(queries * keys);
}

Unit unit_of(const Node &anchor, const Target &target) {
  if (target.backend != Backend::cuda) {
    return Unit::vectors;
  }
  if (is_half(anchor.type) || anchor.attributes.contains("wide") ||
      (anchor.type == ElementType::f32 && is_half(stored_type(target.precision)))) {
    return Unit::half_cores;
  }
  return target.precision == Precision::tf32 ? Unit::tf32_cores : Unit::vectors;
}

}  // namespace

Work work_of(const Graph &kernel, const SymbolValues &dims, const Target &target) {
  const Counter counter(kernel, dims);
  Work work{.bytes = counter.bytes(),
            .unfused_bytes = std::max(counter.unfused_bytes(), counter.bytes()),
            .operations = counter.other_operations()};
  std::vector<int64_t> shape = extents_of(kernel[kernel.outputs[0].value].shape, dims);
  double products = 0;
  for (Value value = 0; value < kernel.size(); ++value) {
    const Node &node = kernel[value];
    const bool has_scores = class_of(node.op) == OpClass::attention;
    if (class_of(node.op) == OpClass::contraction || has_scores) {
      shape = counter.terms_of(node);
      products += static_cast<double>(shape[0] * shape[1] * shape[2]) *
                  (has_scores ? share_of_keys_seen(node, shape[1], dims) : 1);
      work.operations = 2 * products;
      work.unit = unit_of(node, target);
    }
  }
  work.shape = fmt::format("{}", fmt::join(shape, "x"));
  return work;
}

}  // namespace frit::tools
