#pragma once

#include "schedules/cuda/mma/tensor_cores.h"

// Which templates serve attention and the ops of its backward pass, and at what sizes.

namespace frit::cuda {

Templates attention_templates(const Fusion &fusion, const MatrixInstruction &instruction);
Templates score_op_templates(const Fusion &fusion, const MatrixInstruction &instruction);

}  // namespace frit::cuda
