#include "schedules/cuda/mma/instructions.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

constexpr MatrixInstruction bf16 = {"Bf16", ElementType::bf16, "f32.bf16.bf16", 16, 1, true, "b16"};
constexpr MatrixInstruction f16 = {"F16", ElementType::f16, "f32.f16.f16", 16, 1, true, "b16"};
constexpr MatrixInstruction tf32 = {"Tf32", ElementType::f32, "f32.tf32.tf32", 8, 1, false, "tf32"};
constexpr MatrixInstruction split = {"SplitTf32", ElementType::f32, "f32.tf32.tf32", 8, 3, false,
                                     "f32"};
constexpr MatrixInstruction bytes = {"Bytes", ElementType::u8, "s32.u8.s8", 32, 1, false, "b8"};
constexpr MatrixInstruction fp8 = {"E4m3", ElementType::f8e4m3, "f32.e4m3.e4m3", 32, 1, false,
                                   "b8"};

}  // namespace

bool has_fp8(const Target &target) {
  return capability_of(target) >= 89;
}

std::optional<MatrixInstruction> instruction_for(const Node &node, ElementType type,
                                                 const Target &target) {
  if (node.attributes.contains("wide")) {
    return is_integer(type) ? bytes : has_fp8(target) ? std::optional(fp8) : std::nullopt;
  }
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
