#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"
#include "schedules/cpu/gemm/register_tile.h"

namespace frit::cpu {

// One way for a processor to multiply words of operands, and add the products to sums of 32 bits.
struct MatrixInstruction {
  std::string_view architecture;  // or the start of several
  ElementType operands;
  std::string_view name;
  // Unless Halide has the instruction, the sums that one call of the runtime's main loop makes.
  std::optional<RegisterTile> tile;

  // How many elements of the depth a word has.
  int run() const { return 4 / bytes_of(operands); }
};

// Unless the target has none for the contraction's types.
std::optional<MatrixInstruction> instruction_for(const Node &contraction, const Target &target);

// The tile of a product of this many columns, with that instruction or none.
RegisterTile tile_of(const std::optional<MatrixInstruction> &instruction, const Target &target,
                     const Dim &columns);

}  // namespace frit::cpu
