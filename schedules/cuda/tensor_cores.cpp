#include "schedules/cuda/tensor_cores.h"

#include <algorithm>

#include "schedules/cuda/schedules.h"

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

TensorCoreTemplate template_for(const Group &group, const std::string &name, ElementType operands) {
  const bool is_attention = group.anchor.value().op == Op::attention;
  const Dim &inner = group.operands[1].shape.rbegin()[1];
  TensorCoreTemplate result{.name = name, .operands = operands};
  result.extents = {{"columns", group.extents[0]},
                    {"rows", group.extents[1]},
                    {"batches", count_batches(group)},
                    {"depth", is_attention ? group.operands[0].shape.back() : inner}};
  if (is_attention) {
    result.extents["keys"] = inner;
  }
  result.result_lanes = vector_length(group.extents[0], 8);
  return result;
}

bool is_from_hopper_on(const Target &target) {
  const std::string &architecture = target.architectures.at(0);
  return std::stoi(architecture.substr(architecture.find('_') + 1)) >= 90;
}

// Code without the suffix "a" runs on later cards too, of which the small ones have the least.
int64_t most_shared_bytes(const Target &target) {
  const std::string &architecture = target.architectures.at(0);
  const bool is_large =
      is_hopper(target) || (architecture.starts_with("sm_10") && architecture.ends_with('a'));
  return is_large ? hopper_shared_bytes(1) : int64_t{99} * 1024;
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

Dim count_batches(const Group &group) {
  return element_count({group.extents.begin() + 2, group.extents.end()});
}

Dim count_strips(const Group &group, int rows) {
  return ceil_divide(group.extents[1], rows) * count_batches(group);
}

int tunable(const Group &group, const std::string &name, int chosen, std::vector<int> candidates) {
  std::erase(candidates, chosen);
  candidates.insert(candidates.begin(), chosen);
  return group.parameter(name, candidates);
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
