#include "reference/interpreter.h"

#include <algorithm>
#include <optional>

#include "ir/regions.h"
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
  const Definers definers = definers_of(graph);
  for (const auto &[name, range] : graph.symbols()) {
    if (definers.contains(name)) {
      continue;
    }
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

class Interpreter {
 public:
  Interpreter(const Graph &graph, const Arguments &arguments)
      : graph_(graph),
        arguments_(arguments),
        symbols_(bind_symbols(graph, arguments)),
        next_input_(arguments.inputs.begin()),
        values_(graph.size()) {
    const std::vector<Value> regions = regions_of(graph);
    for (Value value = 0; value < graph.size(); ++value) {
      members_[regions[value]].push_back(value);
    }
    // A loop may come round to a value again.
    last_uses_ =
        has_control_flow(graph) ? std::vector(graph.size(), graph.size()) : last_uses(graph);
  }

  Results results() {
    run(outermost);
    for (const NamedValue &output : graph_.outputs) {
      results_.outputs.push_back(values_[output.value].tensor());
    }
    for (const NamedValue &update : graph_.updates) {
      results_.states[update.name] = values_[update.value].tensor();
    }
    return std::move(results_);
  }

 private:
  void run(Value region) {
    for (const Value value : members_[region]) {
      const Node &node = graph_[value];
      if (class_of(node.op) == OpClass::control) {
        control(value, node);
      } else {
        evaluate(value, node);
      }
      for (const Value operand : node.operands) {
        if (last_uses_[operand] == value) {
          values_[operand] = Array();
        }
      }
    }
  }

  void evaluate(Value value, const Node &node) {
    reference::Call call{node, symbols_, {}};
    for (const Value operand : node.operands) {
      call.operands.push_back(&values_[operand]);
    }
    Array &result = values_[value];
    result = Array(node.type, call.evaluate(node.shape));
    if (node.op == Op::input) {
      load(node, *next_input_++, result);
    } else if (node.op == Op::constant) {
      result = Array(node.tensor("value"));
    } else if (class_of(node.op) == OpClass::source) {
      load_named(node, arguments_, result);
    } else if (is_user_layer(node.op)) {
      compute_user_layer(graph_, value, call, arguments_, result);
    } else if (const std::optional<Graph> plain = meaning_of(graph_, node)) {
      const Results meant = interpret(*plain, {.inputs = operands_of(call), .symbols = symbols_});
      result.elements = Array(meant.outputs[0]).elements;
    } else {
      compute(call, result);
    }
    if (node.op == Op::state) {
      results_.states[node.text("name")] = result.tensor();
    }
  }

  // A loop sets its own region's symbols and carries.
  void control(Value value, const Node &node) {
    if (node.op == Op::bind) {
      define(node, {values_[node.operands[0]].elements[0].integer});
    } else if (node.op == Op::require && node.dim("condition").evaluate(symbols_) == 0) {
      throw CallFault(node.text("message"));
    } else if (node.op == Op::collective) {
      fail("the reference runs one rank, so it cannot run a collective");
    } else if (node.op == Op::enter) {
      values_[value] = values_[node.operands[0]];
    } else if (node.op == Op::branch) {
      const int side = node.dim("condition").evaluate(symbols_) != 0 ? 0 : 1;
      run(node.operands[side]);
      define(node, sizes_of_side(node, side));
      given_[value] = arrays_of(values_of_side(node, side));
    } else if (node.op == Op::loop) {
      given_[value] = run_loop(node);
    } else if (node.op == Op::result) {
      values_[value] = Array(node.type, reference::Call{node, symbols_, {}}.evaluate(node.shape));
      const Array &given = given_.at(node.operands[0]).at(node.integer("index"));
      if (given.elements.size() != values_[value].elements.size()) {
        fail("a result is not of the shape {} that it declares", text_of(node.shape));
      }
      values_[value].elements = given.elements;
    }
  }

  std::vector<Array> run_loop(const Node &node) {
    const LoopOperands loop(node);
    const Node &region = graph_[loop.region];
    define(region, region.dims("initial"));
    std::vector<Array> carried;
    for (const Value carry : loop.carries) {
      carried.push_back(values_[graph_[carry].operands[0]]);
    }
    std::vector<Array> rows(loop.rows.size());
    while (region.dims("defines").front().evaluate(symbols_) != 0) {
      for (size_t index = 0; index < carried.size(); ++index) {
        values_[loop.carries[index]] = std::move(carried[index]);
      }
      run(loop.region);
      carried = arrays_of(loop.next);
      for (size_t index = 0; index < rows.size(); ++index) {
        std::ranges::copy(values_[loop.rows[index]].elements,
                          std::back_inserter(rows[index].elements));
      }
      define(region, node.dims("next"));
    }
    define(node, region.dims("defines"));
    carried.insert(carried.end(), rows.begin(), rows.end());
    return carried;
  }

  void define(const Node &node, const Shape &sizes) {
    const Index values = reference::Call{node, symbols_, {}}.evaluate(sizes);
    for (size_t index = 0; index < values.size(); ++index) {
      const Atom &symbol = *node.dims("defines")[index].atom();
      if (values[index] < symbol.range.min || values[index] > symbol.range.max) {
        throw CallFault(fmt::format("the dimension {} is {}, outside {}..{}", symbol.name,
                                    values[index], symbol.range.min, symbol.range.max));
      }
      symbols_[symbol.name] = values[index];
    }
  }

  std::vector<Array> arrays_of(std::span<const Value> values) const {
    std::vector<Array> arrays;
    for (const Value value : values) {
      arrays.push_back(values_[value]);
    }
    return arrays;
  }

  const Graph &graph_;
  const Arguments &arguments_;
  SymbolValues symbols_;
  std::vector<Tensor>::const_iterator next_input_;
  std::vector<Array> values_;
  std::vector<Value> last_uses_;
  std::map<Value, std::vector<Value>> members_;  // of each region
  std::map<Value, std::vector<Array>> given_;    // by each loop and branch
  Results results_;
};

}  // namespace

Results interpret(const Graph &graph, const Arguments &arguments) {
  return Interpreter(graph, arguments).results();
}

}  // namespace frit
