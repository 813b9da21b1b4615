#include "reference/interpreter.h"

#include <optional>

#include "ir/substitution.h"
#include "reference/ops.h"

namespace frit {
namespace {

using reference::Array;
using reference::Index;

// The one symbol of `dim` that has no value yet.
std::optional<std::string> only_unknown(const Dim &dim, const SymbolValues &symbols) {
  std::map<std::string, Range> unknown;
  dim.for_each_atom([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol && !symbols.contains(atom.name)) {
      unknown.emplace(atom.name, atom.range);
    }
  });
  return unknown.size() == 1 ? std::optional(unknown.begin()->first) : std::nullopt;
}

// Binds the one unknown symbol of `dim`, if a line through its values at 0 and 1 finds `extent`.
bool solve(const Dim &dim, int64_t extent, SymbolValues &symbols) {
  const auto name = only_unknown(dim, symbols);
  if (!name) {
    return false;
  }
  SymbolValues trial = symbols;
  const auto at = [&](int64_t value) {
    trial[*name] = value;
    return dim.evaluate(trial);
  };
  const int64_t offset = at(0);
  const int64_t slope = at(1) - offset;
  if (slope == 0 || at((extent - offset) / slope) != extent) {
    return false;
  }
  symbols = trial;
  return true;
}

// Extents that are a symbol and nothing else go first, since they leave no doubt.
SymbolValues bind_symbols(const Graph &graph, const Arguments &arguments) {
  const std::vector<Value> inputs = graph.nodes_of(Op::input);
  if (inputs.size() != arguments.inputs.size()) {
    fail("the graph has {} inputs, but {} were given", inputs.size(), arguments.inputs.size());
  }
  SymbolValues symbols = arguments.symbols;
  const auto sweep = [&](bool bare_symbols_only) {
    bool progress = false;
    for (size_t position = 0; position < inputs.size(); ++position) {
      const Shape &shape = graph[inputs[position]].shape;
      const Index &extents = arguments.inputs[position].extents();
      for (size_t axis = 0; axis < shape.size() && axis < extents.size(); ++axis) {
        const Atom *atom = shape[axis].atom();
        if (!bare_symbols_only || (atom != nullptr && atom->kind == Atom::Kind::symbol)) {
          progress = solve(shape[axis], extents[axis], symbols) || progress;
        }
      }
    }
    return progress;
  };
  sweep(true);
  while (sweep(false)) {
  }
  for (const auto &[name, range] : graph.symbols()) {
    const auto found = symbols.find(name);
    if (found == symbols.end()) {
      fail("the inputs' shapes do not give the dimension {}", name);
    }
    if (found->second < range.min || found->second > range.max) {
      fail("the dimension {} is {}, outside {}..{}", name, found->second, range.min, range.max);
    }
  }
  return symbols;
}

std::string describe(ElementType type, const Index &extents) {
  return signature_of(type, Shape(extents.begin(), extents.end()));
}

void load(const Node &node, const Tensor &tensor, Array &result) {
  const bool widened = is_float(node.type) && tensor.type() == ElementType::f64;
  if ((tensor.type() != node.type && !widened) || tensor.extents() != result.extents) {
    fail("the {} \"{}\" must be {}, but is {}", name_of(node.op), node.text("name"),
         describe(node.type, result.extents), describe(tensor.type(), tensor.extents()));
  }
  result.elements = Array(tensor).elements;
}

void load_named(const Node &node, const Arguments &arguments, Array &result) {
  const std::string &name = node.text("name");
  if (node.op == Op::state && arguments.states.contains(name)) {
    load(node, arguments.states.at(name), result);
  } else if (node.op == Op::weight || node.text("initial") == "weight") {
    if (!arguments.weights.contains(name)) {
      fail("the weight \"{}\" was not given", name);
    }
    load(node, arguments.weights.at(name), result);
  }
}

std::vector<Tensor> operands_of(const reference::Call &call) {
  std::vector<Tensor> operands;
  for (const Array *operand : call.operands) {
    operands.push_back(operand->tensor());
  }
  return operands;
}

void compute_user_layer(const Graph &graph, Value layer, const reference::Call &call,
                        const Arguments &arguments, Array &result) {
  if (!arguments.user_layer) {
    fail("the reference needs the plugin of the layer '{}'", call.node.text("class"));
  }
  result.elements =
      Array(arguments.user_layer(graph, layer, operands_of(call), call.symbols)).elements;
}

// For each node, the last node that needs it. The results are needed to the end.
std::vector<Value> last_uses(const Graph &graph) {
  std::vector<Value> last(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    for (const Value operand : graph[value].operands) {
      last[operand] = value;
    }
  }
  for (const Value result : graph.results()) {
    last[result] = graph.size();
  }
  return last;
}

}  // namespace

Results interpret(const Graph &graph, const Arguments &arguments) {
  const SymbolValues symbols = bind_symbols(graph, arguments);
  const std::vector<Value> last_use = last_uses(graph);
  std::vector<Array> values(graph.size());
  Results results;
  auto next_input = arguments.inputs.begin();

  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    reference::Call call{node, symbols, {}};
    for (const Value operand : node.operands) {
      call.operands.push_back(&values[operand]);
    }
    Array &result = values[value];
    result = Array(node.type, call.evaluate(node.shape));
    if (node.op == Op::input) {
      load(node, *next_input++, result);
    } else if (node.op == Op::constant) {
      result = Array(node.tensor("value"));
    } else if (class_of(node.op) == OpClass::source) {
      load_named(node, arguments, result);
    } else if (is_user_layer(node.op)) {
      compute_user_layer(graph, value, call, arguments, result);
    } else if (const std::optional<Graph> plain = meaning_of(graph, node)) {
      const Results meant = interpret(*plain, {.inputs = operands_of(call), .symbols = symbols});
      result.elements = Array(meant.outputs[0]).elements;
    } else {
      compute(call, result);
    }
    if (node.op == Op::state) {
      results.states[node.text("name")] = result.tensor();
    }
    for (const Value operand : node.operands) {
      if (last_use[operand] == value) {
        values[operand] = Array();
      }
    }
  }

  for (const NamedValue &output : graph.outputs) {
    results.outputs.push_back(values[output.value].tensor());
  }
  for (const NamedValue &update : graph.updates) {
    results.states[update.name] = values[update.value].tensor();
  }
  return results;
}

}  // namespace frit
