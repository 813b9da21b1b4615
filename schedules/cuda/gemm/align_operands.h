#pragma once

#include "ir/graph.h"
#include "target/target.h"

namespace frit::cuda {

// TMA feeds tensor cores whole runs of 16-bit elements, so this gives it such operands.
//
// A photograph has three channels. A convolution of so few gets an image whose channels are a
// window's taps side by side: those along the last axis, and along any other on which windows do
// not overlap. A matmul with weights gets its depth filled up with zeros, and a large one gets a
// narrow copy of a float32 input. Any other large one gets its left operand in whole runs.
Graph align_operands(const Graph &graph, const Target &target);

}  // namespace frit::cuda
