#include "ir/regions.h"

#include <algorithm>

#include "ir/collectives.h"
#include "ir/error.h"

namespace frit {
namespace {

void require_alike(const Node &one, const Node &other, int added_axes = 0) {
  if (one.type != other.type || one.rank() != other.rank() + added_axes) {
    fail("{} cannot stand for {}", signature_of(other), signature_of(one));
  }
}

void check_loop(const Graph &graph, const Node &node) {
  require(node.integer("carries") >= 0 && node.integer("carries") < std::ssize(node.operands) &&
              2 * node.integer("carries") < std::ssize(node.operands),
          "it needs a next value for each carry");
  const LoopOperands loop(node);
  const size_t symbols = graph[loop.region].dims("initial").size();
  require(symbols >= 2 && symbols_defined_by(graph[loop.region]).size() == symbols &&
              symbols_defined_by(node).size() == symbols && node.dims("next").size() == symbols,
          "it needs a condition and a step, and each symbol's first, next and last value");
  for (size_t index = 0; index < loop.carries.size(); ++index) {
    const Node &carry = graph[loop.carries[index]];
    require(carry.op == Op::carry && carry.operands[1] == loop.region &&
                std::cmp_equal(carry.integer("index"), index),
            "its carries must be those of its region, in order");
    require_alike(carry, graph[loop.next[index]]);
  }
}

void check_branch(const Graph &graph, const Node &node) {
  node.dim("condition");
  require(graph[node.operands[1]].op == Op::region && node.operands.size() % 2 == 0,
          "it needs two regions, and as many values of each");
  for (const int side : {0, 1}) {
    require(sizes_of_side(node, side).size() == symbols_defined_by(node).size(),
            "each side must give each symbol a value");
  }
}

void check_result(const Graph &graph, const Node &node) {
  const Node &owner = graph[node.operands[0]];
  const auto pick = [&](std::span<const Value> values, int64_t index) -> const Node & {
    require(index >= 0 && index < std::ssize(values), "there is no such result");
    return graph[values[index]];
  };
  const int64_t index = node.integer("index");
  if (owner.op == Op::wait) {
    const Node &collective = graph[owner.operands[0]];
    const Node &operand = graph[collective.operands[0]];
    require(index == 0 && node.type == operand.type &&
                node.shape == collective_shape(collective, operand),
            "it is not what its collective gives");
    return;
  }
  if (owner.op == Op::branch) {
    require_alike(node, pick(values_of_side(owner, 0), index));
    require_alike(node, pick(values_of_side(owner, 1), index));
    return;
  }
  require(owner.op == Op::loop, "its operand must be a loop, a branch or a wait");
  const LoopOperands loop(owner);
  if (index < std::ssize(loop.carries)) {
    require_alike(node, pick(loop.carries, index));
  } else {
    require_alike(node, pick(loop.rows, index - std::ssize(loop.carries)), 1);
  }
}

}  // namespace

bool has_control_flow(const Graph &graph) {
  for (Value value = 0; value < graph.size(); ++value) {
    if (class_of(graph[value].op) == OpClass::control) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> symbols_defined_by(const Node &node) {
  std::vector<std::string> names;
  if (class_of(node.op) == OpClass::control && node.attributes.contains("defines")) {
    for (const Dim &symbol : node.dims("defines")) {
      require(symbol.atom() != nullptr && symbol.atom()->kind == Atom::Kind::symbol,
              "it can define only symbols whose ranges have several values");
      names.push_back(symbol.atom()->name);
    }
  }
  return names;
}

Definers definers_of(const Graph &graph) {
  Definers definers;
  for (Value value = 0; value < graph.size(); ++value) {
    for (const std::string &name : symbols_defined_by(graph[value])) {
      if (!definers.emplace(name, value).second) {
        fail("the dimension '{}' is defined twice", name);
      }
    }
  }
  return definers;
}

bool names_any(const Dim &dim, const Definers &definers, Value first) {
  bool found = false;
  dim.for_each_atom([&](const Atom &atom) {
    const auto definer = definers.find(atom.name);
    found = found || (definer != definers.end() && definer->second >= first);
  });
  return found;
}

std::vector<Value> dependencies_of(const Graph &graph, Value value, const Definers &definers) {
  std::vector<Value> needed = graph[value].operands;
  if (!definers.empty()) {
    graph[value].for_each_atom([&](const Atom &atom) {
      const auto definer = definers.find(atom.name);
      if (atom.kind == Atom::Kind::symbol && definer != definers.end() &&
          definer->second != value && std::ranges::count(needed, definer->second) == 0) {
        needed.push_back(definer->second);
      }
    });
  }
  return needed;
}

std::vector<Value> regions_of(const Graph &graph) {
  const Definers definers = definers_of(graph);
  std::vector<Value> regions;
  const auto inside = [&](Value value) {
    return graph[value].op == Op::region ? value : regions[value];
  };
  const auto encloses = [&](Value outer, Value inner) {
    while (inner > outer) {
      inner = regions[inner];
    }
    return inner == outer;
  };
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    const std::vector<Value> needed = dependencies_of(graph, value, definers);
    // A region comes after those around it, so the innermost is the greatest.
    Value innermost = outermost;
    for (const Value other : needed) {
      require(other < value && node.op != Op::input, "a dimension is used before it is defined");
      innermost = std::max(innermost, inside(other));
    }
    const bool runs_regions = node.op == Op::loop || node.op == Op::branch;
    const Value first = runs_regions ? node.operands[0] : innermost;
    const Value second = node.op == Op::branch ? node.operands[1] : first;
    for (const Value other : needed) {
      require(encloses(inside(other), first) || encloses(inside(other), second),
              "a value is used outside its loop or branch");
    }
    require(!runs_regions || regions[first] == regions[second],
            "its regions must lie side by side");
    regions.push_back(runs_regions ? regions[first] : innermost);
  }
  for (const Value result : graph.results()) {
    require(inside(result) == outermost, "a value is used outside its loop or branch");
  }
  return regions;
}

LoopOperands::LoopOperands(const Node &loop) : region(loop.operands[0]) {
  const auto count = static_cast<size_t>(loop.integer("carries"));
  carries = std::span(loop.operands).subspan(1, count);
  next = std::span(loop.operands).subspan(1 + count, count);
  rows = std::span(loop.operands).subspan(1 + 2 * count);
}

std::span<const Value> values_of_side(const Node &branch, int side) {
  const size_t count = branch.operands.size() / 2 - 1;
  return std::span(branch.operands).subspan(2 + side * count, count);
}

const Shape &sizes_of_side(const Node &branch, int side) {
  return branch.dims(side == 0 ? "then" : "otherwise");
}

void infer_control(const Graph &graph, Node &node) {
  const auto operand = [&](size_t position) -> const Node & {
    return graph[node.operands[position]];
  };
  if (node.op == Op::result) {
    check_result(graph, node);
    return;
  }
  if (node.op == Op::collective) {
    collective_shape(node, operand(0));
  } else if (node.op == Op::wait) {
    require(operand(0).op == Op::collective, "it needs a collective");
  } else if (node.op != Op::bind && !node.operands.empty()) {
    require(operand(node.op == Op::enter || node.op == Op::carry ? 1 : 0).op == Op::region,
            "it needs a region");
  }
  if (node.op == Op::carry) {
    node.integer("index");
    require_alike(node, operand(0));
    return;
  }
  node.type = node.op == Op::enter ? operand(0).type : ElementType::boolean;
  node.shape = node.op == Op::enter ? operand(0).shape : Shape();
  if (node.op == Op::bind) {
    require(operand(0).type == ElementType::i64 && operand(0).rank() == 0 &&
                symbols_defined_by(node).size() == 1,
            "it defines one symbol, as an i64 of rank 0");
    require(!node.attributes.contains("hint") || node.attributes.contains("most"),
            "a 'hint' needs a 'most'");
  } else if (node.op == Op::require) {
    node.dim("condition");
    node.text("message");
  } else if (node.op == Op::region) {
    node.integer("number");
  } else if (node.op == Op::loop) {
    check_loop(graph, node);
  } else if (node.op == Op::branch) {
    check_branch(graph, node);
  }
}

}  // namespace frit
