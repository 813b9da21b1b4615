#pragma once

#include <string>

#include "support/graphs.h"

namespace frit {

using support::parse_body;
using support::replaced;
using support::work_of;

// Checks that two graphs agree in the reference: on random arguments, and with each special value
// planted in each float input.
void check_same_values(const Graph &before, const Graph &after);

// Parses `body`, applies `pass`, and checks that no value changed.
Graph checked(Graph (*pass)(const Graph &), const std::string &body);
// The same with all the passes.
Graph optimized(const std::string &body);

size_t count_of(const Graph &graph, Op op);

}  // namespace frit
