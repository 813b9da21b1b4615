#pragma once

#include <array>
#include <map>

#include "runtime/cuda/cublas.h"
#include "runtime/cuda/kernels.h"

namespace frit::runtime::cuda {

// Runs through cuBLASLt the commands that are extern calls. It needs its context current.
class CublasGemms {
 public:
  // Unless the library `is_needed`, nothing is opened or allocated.
  explicit CublasGemms(bool is_needed);

  // Whether the library serves a command at the job's shapes and pointers.
  bool takes(const Job &job, const Command &command);
  // For a command that it takes.
  void run(const Job &job, const Command &command, Handle stream);

 private:
  struct Described {
    Owned operation = {nullptr, nullptr};
    Owned right = {nullptr, nullptr};
    Owned left = {nullptr, nullptr};
    Owned result = {nullptr, nullptr};
    cublas::Choice choice;
    bool is_supported = false;
  };

  Described describe(const Job &job, const Command &command) const;
  const Described &described_for(const Job &job, const Command &command);

  Owned library_ = {nullptr, nullptr};
  Owned preference_ = {nullptr, nullptr};
  Owned workspace_ = {nullptr, nullptr};
  // By kernel, then rows, depth, columns and the three strides.
  std::map<std::array<int64_t, 7>, Described> described_;
};

}  // namespace frit::runtime::cuda
