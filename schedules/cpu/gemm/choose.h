#pragma once

#include <optional>

#include "schedules/cpu/gemm/instructions.h"

namespace frit::cpu {

// The sums that are held in registers.
struct Tile {
  int lanes;
  int columns;
  int rows;
};

// A task is a block of tiles. Its part of the right operand stays in L2 for all its rows, while the
// next part is fetched. The left operand streams: a tile needs little of it.
struct GemmTiling {
  Tile tile;
  // With one, the depth and its parts count words.
  std::optional<MatrixInstruction> instruction;
  bool is_padded;  // of a convolution: the kernel adds the padding
  bool stages_left;
  bool stages_right;
  bool is_left_transposed;
  bool is_right_transposed;  // then it is turned in registers as it is staged
  bool clamps_rows;          // as `Summation` has it
  Dim depth;
  Dim run;             // of the depth, that is evenly spaced in memory
  int depth_block;     // 0 if the depth is taken whole
  int block_columns;   // in tiles
  int block_rows;      // in tiles
  int stacked_blocks;  // that are run one after another, with the same columns
  // If the right operand is codes: how many steps a word of them gives, and whether their scales
  // multiply the sums of blocks.
  int code_steps = 1;
  bool scales_sums = false;

  // Whether the runtime's main loop makes each tile's sums.
  bool is_tensorized() const { return instruction && instruction->tile; }
};

// A task is a block of Winograd's tiles by a block of filters. Its transformed patches and their
// products never leave the cache. If that gives too few tasks, the transforms and the products are
// phases instead, each shared out in its own way.
struct WinogradTiling {
  // A block has the fewest rows of tiles of an image, or of sets of them, that make up so many.
  int wanted;
  int images;
  Dim pixels;  // of each of them
  Dim tiles;
  int columns;
  Tile tile;
  bool in_phases;
  // Whether a thread keeps to its blocks through the phases, as they outweigh the filters.
  bool keeps_blocks;
};

}  // namespace frit::cpu
