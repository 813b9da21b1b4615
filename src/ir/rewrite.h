#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ir/graph.h"

namespace frit {

// Gets the graph built so far, a node whose operands are already values of that graph, and the
// node's value in the old graph. It may add nodes and return the one that replaces the node, which
// must have its type and shape; or return nothing, to keep the node.
using Rule = std::function<std::optional<Value>(Graph &graph, const Node &node, Value original)>;

// Rebuilds a graph in order through `rule`, and drops what is then dead.
Graph rewrite(const Graph &graph, const Rule &rule);

// Drops the nodes that no output or update needs. Inputs and states stay: they are the interface.
Graph remove_dead_code(const Graph &graph);

// Equal for two nodes just when they differ in nothing but their layer.
std::string key_of(const Node &node);

// For building one graph from another, where `renamed` has what stands for each old value.
Node with_operands(Node node, const std::vector<Value> &renamed);
void copy_results(const Graph &from, Graph &to, const std::vector<Value> &renamed);

}  // namespace frit
