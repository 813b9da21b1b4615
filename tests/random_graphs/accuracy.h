#pragma once

#include <optional>
#include <vector>

#include "reference/interpreter.h"

namespace frit::random_graphs {

// How closely right code must follow the reference, at one node.
struct Accuracy {
  // That of the coarsest type in which the node or one before it rounds. 0 if none does.
  double roundoff = 0;
  // The greatest finite magnitude in the node or in one before it, and at least 1.
  double scale = 1;
  // Small and not infinite, so that it is safe to build on.
  bool is_tame = true;

  double tolerance() const { return roundoff * scale; }
};

// One a node. Nothing if the graph makes no fair test: if an index is out of range, if rounding
// could tip a comparison or the like, or if it could overflow.
std::optional<std::vector<Accuracy>> assess(const Graph &graph,
                                            const std::vector<Arguments> &calls);

}  // namespace frit::random_graphs
