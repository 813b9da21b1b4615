#pragma once

#include "schedules/cuda/mma/tensor_cores.h"

// Matmuls whose weights are quantised, and whose rows are not.

namespace frit::cuda {

// A lane has so many words of a column in each step, and four lanes share the column.
constexpr int lane_words = 2;
constexpr int step_words = 4 * lane_words;

// Packs the operands of each matmul with `codes`. One that the template cannot take, or that has
// rows enough to repay it, becomes a plain matmul of weights that each call dequantises.
Graph pack_codes(const Graph &graph, const Machine &machine);

// None unless the operands are packed so.
Templates dequantizing_gemv(const Fusion &fusion, const MatrixInstruction &instruction);

}  // namespace frit::cuda
