#include "schedules/cpu/gemm/instructions.h"

#include <algorithm>
#include <array>

#include "schema/matrix_tile.h"

namespace frit::cpu {
namespace {

constexpr RegisterTile runtime_tile = {runtime::matrix_tile_rows, runtime::matrix_tile_columns};

constexpr std::array instructions = {
    MatrixInstruction{"avx512_bf16", ElementType::bf16, "dot products", std::nullopt},
    MatrixInstruction{"avx512_amx", ElementType::bf16, "AMX", runtime_tile},
    MatrixInstruction{"aarch64", ElementType::bf16, "BFMMLA", runtime_tile},
    MatrixInstruction{"", ElementType::i8, "dot products of bytes", runtime_tile},
};

}  // namespace

std::optional<MatrixInstruction> instruction_for(const Node &contraction, const Target &target) {
  ElementType operands = contraction.type;
  if (contraction.attributes.contains("wide")) {
    operands = is_integer(operands) ? ElementType::i8 : ElementType::f8e4m3;
  } else if (operands == ElementType::f32) {
    operands = stored_type(target.precision);
  } else if (!is_float(operands)) {
    return std::nullopt;
  }
  const auto *found = std::ranges::find_if(instructions, [&](const MatrixInstruction &each) {
    return each.operands == operands && target.architectures.at(0).starts_with(each.architecture);
  });
  return found == instructions.end() || target.as_cpp ? std::nullopt : std::optional(*found);
}

RegisterTile tile_of(const std::optional<MatrixInstruction> &instruction, const Target &target,
                     const Dim &columns) {
  return instruction && instruction->tile ? *instruction->tile : register_tile(target, columns);
}

}  // namespace frit::cpu
