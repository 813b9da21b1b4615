#pragma once

#include <cstdint>

#include "ir/graph.h"

// Attention may have a fifth operand, which changes no result. As i32 [batch..., strips, 2], it
// promises two things of the mask, for each strip of queries.

namespace frit {

constexpr int64_t bounded_queries = 128;  // a strip

enum class KeyBound : uint8_t {
  seen,    // only so many keys, from the first, get any weight
  biased,  // the mask is 0 for all but so many keys, from the last
};

inline bool has_key_bounds(const Graph &graph, const Node &attention) {
  return attention.operands.size() > 4 && graph[attention.operands[4]].rank() > 0;
}

}  // namespace frit
