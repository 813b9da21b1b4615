#include "schedules/cuda/mma/tensor_cores.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/compose.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {

Templates with_fallback(Templates templates, const std::function<TensorCoreTemplate()> &general) {
  const auto last = std::ranges::find_if(
      templates, [](const TensorCoreTemplate &each) { return each.grid.suits_every_call(); });
  if (last == templates.end()) {
    templates.push_back(general());
  } else {
    templates.erase(last + 1, templates.end());
  }
  return templates;
}

std::string names_of(const Templates &templates) {
  std::string names;
  for (const TensorCoreTemplate &each : templates) {
    names += (names.empty() ? "" : ", or ") + each.name;
    if (each.constants.contains("tile_columns")) {
      names +=
          fmt::format(" {}×{}", each.constants.at("tile_rows"), each.constants.at("tile_columns"));
    }
  }
  return names;
}

TensorCoreTemplate template_for(const Fusion &fusion, const std::string &name,
                                const MatrixInstruction &instruction) {
  const bool is_attention = fusion.anchor.value().op == Op::attention;
  const Dim &inner = fusion.operands[1].shape.rbegin()[1];
  TensorCoreTemplate result{.name = name, .instruction = instruction};
  result.extents = {{"columns", fusion.extents[0]},
                    {"rows", fusion.extents[1]},
                    {"batches", count_batches(fusion)},
                    {"depth", is_attention ? fusion.operands[0].shape.back() : inner}};
  if (is_attention) {
    result.extents["keys"] = inner;
  }
  result.result_lanes = vector_length(fusion.extents[0], 8);
  return result;
}

bool runs_in_halves(const Node &node, ElementType type, const Target &target) {
  const auto instruction = instruction_for(node, type, target);
  return instruction && is_half(instruction->operands);
}

int capability_of(const Target &target) {
  const std::string &architecture = target.architectures.at(0);
  return std::stoi(architecture.substr(architecture.find('_') + 1));
}

bool is_hopper(const Target &target) {
  return target.architectures.at(0) == "sm_90a";
}

bool is_from_hopper_on(const Target &target) {
  return capability_of(target) >= 90;
}

double copying_cost(const Graph &graph, const FusedGroup &group, const Machine &machine,
                    const MatrixInstruction &instruction, const std::vector<Value> &operands) {
  const Node &anchor = graph[group.anchor.value()];
  double computed = 0;
  for (const Value operand : operands) {
    if (group.members.contains(view_of(graph, operand).source)) {
      computed += nominal(element_count(graph[operand].shape));
    }
  }
  if (!is_hopper(machine.target) || computed == 0) {
    return 0;
  }
  // Threads hold few loads in flight, where TMA keeps memory busy.
  constexpr double elements_a_microsecond = 3e5;
  const double products_lost_a_microsecond = 3e8 * instruction.depth / 16 / instruction.passes;
  const Shape &right = graph[anchor.operands[1]].shape;
  const Dim depth = anchor.op == Op::convolution ? element_count({right.begin(), right.end() - 1})
                                                 : right.rbegin()[1];
  const double products = nominal(element_count(anchor.shape)) * nominal(depth);
  // An attention has two products, and its other template hides no softmax behind them.
  return 1.5 * machine.launch_microseconds +
         (class_of(anchor.op) == OpClass::contraction
              ? computed / elements_a_microsecond + products / products_lost_a_microsecond
              : 4 * products / products_lost_a_microsecond);
}

double scattered_reads_cost(const Graph &graph, const FusedGroup &group, const Shape &shape) {
  constexpr double elements_a_microsecond = 1e5;
  const double results = nominal(element_count(shape));
  for (const auto &[value, evaluations] : group.members) {
    const Node &node = graph[value];
    if (node.op == Op::gather && evaluations >= results &&
        (varies_along(view_of(graph, node.operands[1]).indices, node.rank() - 1) ||
         !always_divides(2, shape.back()))) {
      return results / elements_a_microsecond;
    }
  }
  return 0;
}

int64_t typical(const Dim &extent) {
  SymbolValues symbols;
  extent.for_each_atom([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol) {
      symbols[atom.name] = std::clamp<int64_t>(128, atom.range.min, atom.range.max);
    }
  });
  return std::max<int64_t>(extent.evaluate(symbols), 1);
}

Dim count_batches(const Fusion &fusion) {
  return element_count({fusion.extents.begin() + 2, fusion.extents.end()});
}

Dim count_strips(const Fusion &fusion, int rows) {
  return ceil_divide(fusion.extents[1], rows) * count_batches(fusion);
}

int64_t rounded_up(const Dim &extent, int multiple) {
  return (ceil_divide(extent, multiple) * multiple).range().max;
}

int64_t operand_bytes(int rows, int64_t row_bytes) {
  return rows * (row_bytes + 16);
}

int64_t result_bytes(int rows, int64_t columns) {
  return rows * (columns + 8) * 4;
}

}  // namespace frit::cuda
