#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// One way for tensor cores to multiply. `mma.sync` has each from sm_80 on, for 16 rows by 8
// columns, and `wgmma` on sm_90a, for 64 rows by up to 256.
struct MatrixInstruction {
  std::string_view arithmetic;               // its struct in mma.cuh
  ElementType operands = ElementType::bf16;  // in memory
  std::string_view types;                    // of the sums and the operands, in PTX
  int depth = 0;
  int passes = 1;           // how many instructions one product takes
  bool transposes = false;  // whether `wgmma` takes operands whose depth is not dense
  std::string_view loads;   // the type in which TMA brings them
};

bool has_fp8(const Target &target);

// For a contraction or attention on operands of this type, unless tensor cores have none.
std::optional<MatrixInstruction> instruction_for(const Node &node, ElementType type,
                                                 const Target &target);

}  // namespace frit::cuda
