#pragma once

#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {

struct GemmTiling {
  Templates templates;  // a call runs the first that suits it
  // With none, each thread makes a tile in its registers. If this is not 0, a block's threads take
  // shares of the depth that are so long.
  int depth_share = 0;
  bool is_large = false;
};

// None for a contraction that tensor cores cannot take, or that is quicker without them.
std::optional<MatrixInstruction> gemm_instruction(const Graph &graph, const Node &contraction,
                                                  const Target &target);

// Each gives none for a fusion that its template cannot take.
Templates gemv(const Fusion &fusion, const MatrixInstruction &instruction);
Templates halo_convolution(const Fusion &fusion, const MatrixInstruction &instruction);
// Whether that template would read the image, an input whose channels come first, where it lies.
bool reads_planes(const Graph &graph, const Node &convolution,
                  const MatrixInstruction &instruction);
Templates hopper_gemm(const Fusion &fusion, const MatrixInstruction &instruction);

// A product of at most this many rows streams its weights past them. They must fit in shared memory
// as runs of 16 bytes, and leave room for other blocks.
int64_t most_streamed_rows(int64_t depth);

// Whether a convolution's groups are wide enough to be matrix products, one a batch.
bool has_wide_groups(const Graph &graph, const Node &convolution);
// Whether `halo_convolution` would take it. Otherwise TMA brings each pixel once for each tap.
bool suits_halo(const Graph &graph, const Node &convolution, const MatrixInstruction &instruction);

// Whether it suits a GEMV, whose threads stage its few rows whatever they take to compute.
bool stages_rows(const Graph &graph, const Node &contraction);

}  // namespace frit::cuda
