#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/device.h"
#include "runtime/support/cuda_driver.h"

namespace frit::runtime::cuda {

// An object of the driver's, with the function that destroys it. That needs its context current.
using Owned = std::unique_ptr<void, Result (*)(Handle)>;

Owned create_event();
// It does not wait for the default stream.
Owned create_stream();
// A zero in host memory that the GPU can write, so that reading it costs no copy.
Owned create_mapped_word();
Address address_on_device(void *host);

// A program's kernels, loaded in the current context.
class Kernels {
 public:
  Kernels(const Program &program, int ordinal);

  // All of a launch but its parameters, and with the most blocks that it may have.
  const KernelNode &function(size_t kernel, size_t variant) const {
    return nodes_[kernel][variant];
  }
  size_t multi_tensor_words(size_t kernel) const { return multi_tensor_words_[kernel]; }
  // Programmatic dependent launch: a kernel may be started before the one ahead of it has ended.
  bool uses_pdl() const { return uses_pdl_; }
  bool use_library() const { return use_library_; }

 private:
  std::vector<Owned> modules_;
  std::vector<std::vector<KernelNode>> nodes_;
  std::vector<size_t> multi_tensor_words_;
  bool uses_pdl_ = false;
  bool use_library_;
};

// Which of its kernel's variants suits a command's shapes and pointers.
size_t variant_of(const Job &job, const Command &command);

// Spells launches as the driver takes them.
class NodeWriter {
 public:
  NodeWriter(const Kernels &kernels, Address fault_word)
      : kernels_(kernels), fault_word_(fault_word) {}

  // Call it before writing the launches of a job that has several.
  void share_out_memory(const Job &job) const;
  // The result points into this writer, and is valid until the next one.
  KernelNode write(const Job &job, const Command &command);
  // The same launch for as many of the first jobs as it can take, which are dropped from `jobs`.
  KernelNode write(std::span<const Job> &jobs, const Command &command);
  bool uses_pdl() const { return kernels_.uses_pdl(); }

 private:
  KernelNode write_call(const Job &job, const Command &command);

  const Kernels &kernels_;
  Address fault_word_;
  std::vector<int32_t> symbols_;
  std::vector<EncodedMap> maps_;
  std::vector<int64_t> list_;
  std::vector<void *> parameters_;
};

}  // namespace frit::runtime::cuda
