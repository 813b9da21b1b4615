#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace frit {

// An algorithm that a kernel family runs in an op's place, on operands that it has prepared in its
// own way. A node that has the attribute is one. A static object of this class makes it known.
//
// The family says only what such a node means. Its type, its shape and its reference value follow.
class Substitution {
 public:
  // Adds plain ops that mean what `node` does. Throws if the node does not suit the algorithm.
  using Meaning = Value (*)(Graph &graph, Node node);

  Substitution(std::string attribute, Meaning meaning);
};

// If `node` is substituted, a graph of plain ops with an input for each operand, and one output.
std::optional<Graph> meaning_of(const Graph &graph, const Node &node);

}  // namespace frit
