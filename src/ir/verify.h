#pragma once

#include "ir/graph.h"

namespace frit {

// Sets the type and shape that the node's op gives its operands, where they follow from them.
// Throws an Error that names the op, the layer and the shapes if the node breaks its op's rule.
void infer_result(const Graph &graph, Node &node);

// Checks what no single node shows: names are unique, and each update fits its state.
void verify(const Graph &graph);

// Also checks that the entries and the weights agree on every symbol, weight and state.
void verify(const Model &model);

}  // namespace frit
