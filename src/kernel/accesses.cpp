#include "kernel/accesses.h"

#include <set>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/stages.h"
#include "kernel/strides.h"

namespace frit {

std::vector<Read> accesses_of(const Graph &kernel, Value value, const Indices &indices) {
  std::vector<Read> accesses;
  std::set<std::pair<Value, std::string>> seen;
  for (std::vector<Read> pending = {{value, indices}}; !pending.empty();) {
    const Read access = std::move(pending.back());
    pending.pop_back();
    const Node &node = kernel[access.value];
    if (!seen.emplace(access.value, text_of(access.indices)).second) {
      continue;
    }
    if (node.op == Op::reindex) {
      pending.push_back({node.operands[0], substitute(node.dims("indices"), access.indices)});
    } else if (class_of(node.op) == OpClass::map) {
      for (const Value operand : node.operands) {
        pending.push_back({operand, access.indices});
      }
    } else if (node.op != Op::constant) {
      accesses.push_back(access);
    }
  }
  return accesses;
}

std::vector<bool> overwritable_inputs(const Graph &kernel) {
  const Value output = kernel.outputs[0].value;
  const Value result = view_of(kernel, output).source;
  const auto position = store_position(kernel, output);

  // Tiles overlap.
  std::vector<bool> is_displaced(kernel.size(), kernel.outputs.size() > 1 || has_stages(kernel));
  std::vector<Read> pending = accesses_of(kernel, result, axes_of(kernel[result].shape));
  while (!pending.empty()) {
    const Read access = std::move(pending.back());
    pending.pop_back();
    const Node &node = kernel[access.value];
    if (is_own_row_op(node)) {
      // Under Frit's own schedules, a row is read whole before any of it is written.
      for (const Value operand : node.operands) {
        const std::vector<Read> row = accesses_of(kernel, operand, access.indices);
        pending.insert(pending.end(), row.begin(), row.end());
      }
    } else if (node.op != Op::input || flatten(access.indices, node.shape) != position) {
      is_displaced[access.value] = true;
    }
  }
  for (Value value = kernel.size(); value-- > 0;) {
    for (const Value operand : kernel[value].operands) {
      is_displaced[operand] = is_displaced[operand] || is_displaced[value];
    }
  }

  std::vector<bool> overwritable;
  for (const Value input : kernel.nodes_of(Op::input)) {
    overwritable.push_back(!is_displaced[input] &&
                           bytes_of(kernel[input].type) == bytes_of(kernel[output].type));
  }
  return overwritable;
}

}  // namespace frit
