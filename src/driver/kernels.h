#pragma once

#include <string>
#include <vector>

#include "artifact/contents.h"
#include "driver/kernel_builder.h"

namespace frit {

// Its main ops and a digest of its text, such as "frit_kernel_matmul_add_5f0c2a9b31d4".
std::string symbol_of(const Graph &kernel);

struct BuiltKernels {
  std::vector<CompiledKernel> compiled;
  size_t built = 0;  // how many of them were not in the cache
};

// Compiles the plan's kernels that the cache lacks, each in a worker process, one for each core at
// a time.
BuiltKernels build_kernels(const Plan &plan, const std::vector<Settings> &settings,
                           const KernelBuilder &builder);

}  // namespace frit
