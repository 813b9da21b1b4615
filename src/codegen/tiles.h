#pragma once

#include <Halide.h>

#include <map>
#include <string>

#include "codegen/composer.h"

// The pipeline of a kernel with stages is that of one tile, whose number is a parameter.

namespace frit {

struct TileLoop {
  explicit TileLoop(int64_t tiles);

  int count;
  Halide::Param<int> tile;
  std::map<std::string, Expr> offsets;  // of the tile's part of each output
};

// A stage's band in the tile.
struct Place {
  int axis = 0;  // of its output, innermost first
  Expr first;
  int count = 0;
};

Place place_of(const Band &band, const Loops &loops, const TileLoop &loop, const Symbols &symbols);

// Reads a stage's output, which holds its band alone.
Composer::Reader tile_reader(const Group &stage, const Place &place, const Symbols &symbols);

// Runs a lowered tile once for each number, as a task.
Halide::Internal::Stmt for_each_tile(const Halide::Internal::Stmt &nest, const TileLoop &loop);

}  // namespace frit
