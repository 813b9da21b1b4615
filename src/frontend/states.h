#pragma once

#include <map>
#include <string>

#include "ir/graph.h"

namespace frit {

// Turns inputs of a model with one entry into states, and outputs into their updates. For each pair
// (past, present), an input named past + SUFFIX goes with the output named present + SUFFIX.
//
// Where the output is longer along one axis, as a decoder's cache is, the state has room for its
// greatest length, and a call reads as much of it as the input's extent says. If no other input
// gives that dimension, a new one does: it has the dimension's name, and the shape [dimension, 0].
void bind_states(Model &model, const std::map<std::string, std::string> &pairs);

}  // namespace frit
