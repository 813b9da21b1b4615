#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reference/interpreter.h"

namespace frit::random_graphs {

struct RandomGraph {
  Graph graph;
  // At the least, a middling and the greatest sizes, all with the same weights.
  std::vector<Arguments> calls;
  // For each output, how far from the reference rounding can take an element. It may be 0.
  std::vector<double> tolerances;
};

// The same seed gives the same graph everywhere. Fewer `steps` give the start of that graph.
RandomGraph random_graph(uint64_t seed, std::optional<int> steps = {});

}  // namespace frit::random_graphs
