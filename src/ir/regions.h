#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

// The tree that a graph's control flow makes. `ops.def` has its ops.

namespace frit {

// Stands for the region that a call starts in.
constexpr Value outermost = -1;

bool has_control_flow(const Graph &graph);

// The symbols to which a node gives their values.
std::vector<std::string> symbols_defined_by(const Node &node);

// Each symbol that no input's shape gives, with the node that defines it.
using Definers = std::map<std::string, Value>;
Definers definers_of(const Graph &graph);

// Whether it has a symbol that a node from `first` on defines.
bool names_any(const Dim &dim, const Definers &definers, Value first = 0);

// A node's operands, and the other nodes that define the symbols that it names.
std::vector<Value> dependencies_of(const Graph &graph, Value value, const Definers &definers);

// For each node, the region that it runs in. Throws unless regions nest, and a value leaves its
// region only as a result.
std::vector<Value> regions_of(const Graph &graph);

// The operands of a `loop`.
struct LoopOperands {
  explicit LoopOperands(const Node &loop);

  Value region;
  std::span<const Value> carries;
  std::span<const Value> next;
  std::span<const Value> rows;
};

// What region 0 or 1 of a `branch` gives.
std::span<const Value> values_of_side(const Node &branch, int side);
const Shape &sizes_of_side(const Node &branch, int side);

// The rule of a control op, as `infer_result` has those of the others.
void infer_control(const Graph &graph, Node &node);

}  // namespace frit
