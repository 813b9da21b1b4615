#include "schedules/cuda/mma/instructions.h"

namespace frit::cuda {
namespace {

constexpr MatrixInstruction bf16 = {"Bf16", ElementType::bf16, "bf16", 16, 1, true, "b16"};
constexpr MatrixInstruction f16 = {"F16", ElementType::f16, "f16", 16, 1, true, "b16"};
constexpr MatrixInstruction tf32 = {"Tf32", ElementType::f32, "tf32", 8, 1, false, "tf32"};
constexpr MatrixInstruction split = {"SplitTf32", ElementType::f32, "tf32", 8, 3, false, "f32"};

}  // namespace

std::optional<MatrixInstruction> instruction_for(const Node &node, ElementType type,
                                                 const Target &target) {
  switch (type == ElementType::f32 ? stored_type(target.precision) : type) {
    case ElementType::bf16:
      return bf16;
    case ElementType::f16:
      return f16;
    case ElementType::f32:
      return target.precision == Precision::tf32 || node.attributes.contains("tf32") ? tf32 : split;
    default:
      return std::nullopt;
  }
}

}  // namespace frit::cuda
