#pragma once

#include "random_graphs/random_graph.h"

namespace frit::random_graphs {

// Random values keep clear of trouble, and this seeks it. It applies every map that takes `type`,
// and every cast from it, to each pair of its limits and special values. Outputs bear their op's
// name, and have no tolerances.
RandomGraph edge_value_graph(ElementType type);

}  // namespace frit::random_graphs
