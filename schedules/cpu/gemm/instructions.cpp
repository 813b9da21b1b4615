#include "schedules/cpu/gemm/instructions.h"

#include <algorithm>
#include <array>

#include "schema/matrix_tile.h"

namespace frit::cpu {
namespace {

constexpr RegisterTile runtime_tile = {runtime::matrix_tile_rows, runtime::matrix_tile_columns};

constexpr std::array instructions = {
    MatrixInstruction{"avx512_bf16", "dot products", std::nullopt},
    MatrixInstruction{"avx512_amx", "AMX", runtime_tile},
    MatrixInstruction{"aarch64", "BFMMLA", runtime_tile},
};

}  // namespace

std::optional<MatrixInstruction> instruction_for(ElementType type, const Target &target) {
  const ElementType stored = type == ElementType::f32 ? stored_type(target.precision) : type;
  const auto *found =
      std::ranges::find(instructions, target.architectures.at(0), &MatrixInstruction::architecture);
  return found == instructions.end() || target.as_cpp || stored != ElementType::bf16
             ? std::nullopt
             : std::optional(*found);
}

RegisterTile tile_of(const std::optional<MatrixInstruction> &instruction, const Target &target,
                     const Dim &columns) {
  return instruction && instruction->tile ? *instruction->tile : register_tile(target, columns);
}

}  // namespace frit::cpu
