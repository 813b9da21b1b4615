#pragma once

#include <span>

#include "random_graphs/draft.h"

namespace frit::random_graphs {

// Adds a few nodes to a draft, and returns the last. Each statement throws the dice at most once,
// or in a braced list, since compilers evaluate a call's arguments in different orders.
using Step = Value (*)(Draft &);

// Maps, views and the indexing ops.
std::span<const Step> element_steps();
// Steps around an anchor.
std::span<const Step> anchor_steps();

// Indices into an axis of `extent`, some of them negative.
Value indices_into(Draft &draft, const Dim &extent, const Shape &shape);

}  // namespace frit::random_graphs
