#pragma once

#include <string>
#include <variant>
#include <vector>

#include "kernel/family.h"
#include "kernel/stages.h"

// Bounds inference for the stages of a kernel. Halide's own takes an index that was split from a
// flat one for any index at all, so each tile would compute the whole image.

namespace frit::cpu {

// Where a stage reads an earlier one's result. The address never falls as an axis rises.
struct TileRead {
  size_t stage;
  std::vector<int64_t> extents;  // the stage's loops, or else its anchor's first operand
  Dim address;
  bool is_operand;
};

// A stage that can run in bands.
struct BandedStage {
  Fusion fusion;
  Decision decision;
  Band whole;        // the band that is all of it
  int64_t elements;  // of its result, in one unit of a band
  std::vector<TileRead> reads;
};

// Or why the stage at `position` cannot.
std::variant<BandedStage, std::string> in_bands(const std::vector<Stage> &stages, size_t position,
                                                const Fusion &kernel);

// Into how many parts the stages can be cut, with no line of an image in two of them.
int64_t finest_cut(const std::vector<BandedStage> &stages);

// The band of each stage, if a tile is `count` units of the last.
std::vector<Band> infer_bands(const std::vector<BandedStage> &stages, int64_t count);

}  // namespace frit::cpu
