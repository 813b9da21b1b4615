#pragma once

#include <Halide.h>

namespace frit {

// From sm_90 on, the ptxas of CUDA 13.0 gets `max(min(x, n), 0) == x` wrong, and its kin: it takes
// the answer from a flag of the instruction that clamps. A clamp may reach a comparison by way of
// any register, so each equality of integers becomes a test of their difference, at no cost.
Halide::Internal::Stmt hide_equalities(const Halide::Internal::Stmt &statement);

}  // namespace frit
