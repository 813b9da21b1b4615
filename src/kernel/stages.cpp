#include "kernel/stages.h"

#include <algorithm>
#include <map>

namespace frit {
namespace {

bool is_per_tile(const Node &node) {
  return node.attributes.contains("per_tile");
}

class StageCutter {
 public:
  explicit StageCutter(const Graph &kernel) : kernel_(kernel) {}

  Stage cut(const std::vector<NamedValue> &outputs, std::optional<Value> result) {
    for (const auto &[name, value] : outputs) {
      stage_.kernel.outputs.push_back({name, copy(value)});
    }
    stage_.result = result;
    return std::move(stage_);
  }

 private:
  Value copy(Value value) {
    if (!copies_.contains(value)) {
      Node node = kernel_[value];
      if (is_per_tile(node)) {
        node = {Op::input, node.type, node.shape, {}, {{"name", "tile"}}};
      }
      if (node.op == Op::input) {
        stage_.inputs.push_back(value);
      }
      for (Value &operand : node.operands) {
        operand = copy(operand);
      }
      copies_.emplace(value, stage_.kernel.add(std::move(node)));
    }
    return copies_.at(value);
  }

  const Graph &kernel_;
  Stage stage_;
  std::map<Value, Value> copies_;
};

}  // namespace

Value per_tile(Graph &kernel, Value value) {
  return kernel.add(Op::copy, {value}, {{"per_tile", Dim(1)}});
}

bool has_stages(const Graph &kernel) {
  return std::ranges::any_of(kernel.nodes_of(Op::copy),
                             [&](Value value) { return is_per_tile(kernel[value]); });
}

std::vector<Stage> stages_of(const Graph &kernel) {
  std::vector<Stage> stages;
  for (const Value value : kernel.nodes_of(Op::copy)) {
    if (is_per_tile(kernel[value])) {
      stages.push_back(StageCutter(kernel).cut({{"0", kernel[value].operands[0]}}, value));
    }
  }
  stages.push_back(StageCutter(kernel).cut(kernel.outputs, std::nullopt));
  return stages;
}

}  // namespace frit
