#include "schedules/cpu/gemm/register_tile.h"

#include <algorithm>
#include <vector>

#include "kernel/fusion.h"

namespace frit {

RegisterTile register_tile(const Target &target, const Dim &columns) {
  const int lanes = vector_lanes(target);
  // Each nearly fills the 16 or 32 registers, with a row of the right operand. The best come first.
  const std::vector<RegisterTile> tiles =
      lanes == 8
          ? std::vector<RegisterTile>{{6, 2 * lanes}, {4, 3 * lanes}}
          : std::vector<RegisterTile>{
                {6, 4 * lanes}, {8, 3 * lanes}, {5, 5 * lanes}, {12, 2 * lanes}, {3, 7 * lanes}};
  const int64_t widest = columns.range().max;
  if (widest <= lanes) {
    return {12, lanes};
  }
  if (!columns.constant() && widest > tiles[0].columns) {
    return tiles[0];
  }
  return std::ranges::min(tiles, {}, [&](const RegisterTile &tile) {
    // Waste under a sixteenth is not worth a worse tile.
    const int64_t waste = (tile.columns - widest % tile.columns) % tile.columns;
    return waste * 16 / widest;
  });
}

int dividing_block(int64_t depth, int64_t unit, int64_t limit) {
  for (int64_t length = limit / unit * unit; length > limit / 8; length -= unit) {
    if (depth % length == 0) {
      return static_cast<int>(length);
    }
  }
  return 0;
}

bool runs_in_tiles(const Graph &graph, const Node &contraction, const Target &target) {
  if (contraction.attributes.contains("direct")) {
    return false;
  }
  if (is_gemm(contraction)) {
    return true;
  }
  const Shape &filters = graph[contraction.operands[1]].shape;
  const Dim width = filters.back() / contraction.dim("groups");
  // A stencil's vectors would straddle groups whose width is no multiple of 4.
  const bool is_ragged = always_at_most(3, width) && !always_divides(4, width);
  return !contraction.attributes.contains("schedule") &&
         always_at_most(is_ragged ? 3 : 8, filters.rbegin()[1]) &&
         (is_ragged || always_at_most(3 * vector_lanes(target), 4 * width));
}

}  // namespace frit
