#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit {

// The sums of a GEMM that a CPU keeps in its vector registers. Weights are packed in
// panels as wide as the tile.
struct RegisterTile {
  int rows = 0;
  int columns = 0;
};

// The tile that wastes the fewest lanes on a product of this many columns.
RegisterTile register_tile(const Target &target, const Dim &columns);

// How much of a panel is sure to stay in L2.
constexpr int cached_kilobytes = 256;

// The longest block of whole units that divides `depth`, and is not far under `limit`. Or else 0.
int dividing_block(int64_t depth, int64_t unit, int64_t limit);

// Whether it is a GEMM, or each of its groups is wide enough to be one, and no stencil has taken
// it.
bool runs_in_tiles(const Graph &graph, const Node &contraction, const Target &target);

}  // namespace frit
