#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/device.h"
#include "runtime/support/cuda_driver.h"

namespace frit::runtime::cuda {

// An object of the driver's, with the function that destroys it. That needs its context current.
using Owned = std::unique_ptr<void, Result (*)(Handle)>;

// A program's kernels, loaded in the current context.
class Kernels {
 public:
  explicit Kernels(const Program &program);

  // All of a launch but its block count and parameters.
  const KernelNode &operator[](size_t kernel) const { return nodes_[kernel]; }

 private:
  std::vector<Owned> modules_;
  std::vector<KernelNode> nodes_;
};

// Spells launches as the driver takes them.
class NodeWriter {
 public:
  NodeWriter(const Kernels &kernels, Address fault_word)
      : kernels_(kernels), fault_word_(fault_word) {}

  // The result points into this writer, and is valid until the next one.
  KernelNode write(const Job &job, const Launch &launch);

 private:
  const Kernels &kernels_;
  Address fault_word_;
  std::vector<int32_t> symbols_;
  std::vector<void *> parameters_;
};

}  // namespace frit::runtime::cuda
