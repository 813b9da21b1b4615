#pragma once

#include <optional>

#include "ir/graph.h"

// Contractions that multiply a quantised operand's codes, and not the floats that they stand for.

namespace frit {

// A wide one and its epilogue, if both operands are bytes that have one scale along the depth.
std::optional<Value> as_wide(Graph &graph, const Node &contraction, bool has_fp8);

// A matmul with `codes`, if its weights are quantised in groups of a multiple of `group_words`, and
// its depth is a multiple of `depth_words`.
std::optional<Value> with_codes(Graph &graph, const Node &matmul, int group_words, int depth_words);

}  // namespace frit
