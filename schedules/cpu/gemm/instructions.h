#pragma once

#include <optional>
#include <string_view>

#include "schedules/cpu/gemm/register_tile.h"

namespace frit::cpu {

// One way for a processor to multiply pairs of bf16, and add the products to floats.
struct MatrixInstruction {
  std::string_view architecture;
  std::string_view name;
  // Unless Halide has the instruction, the sums that one call of the runtime's main loop makes.
  std::optional<RegisterTile> tile;
};

// For a contraction of this type, unless the target has none.
std::optional<MatrixInstruction> instruction_for(ElementType type, const Target &target);

// The tile of a product of this many columns, with that instruction or none.
RegisterTile tile_of(const std::optional<MatrixInstruction> &instruction, const Target &target,
                     const Dim &columns);

}  // namespace frit::cpu
