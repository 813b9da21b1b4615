#pragma once

#include <array>
#include <map>

#include "runtime/cuda/cublas.h"
#include "runtime/cuda/kernels.h"

namespace frit::runtime::cuda {

// Runs through cuBLASLt the launches that may go there. It needs its context current.
class LibraryProducts {
 public:
  // Unless the library `is_needed`, nothing is opened or allocated.
  explicit LibraryProducts(bool is_needed);

  // Whether the library serves a launch at the job's shapes and pointers.
  bool takes(const Job &job, const Launch &launch);
  // Each of these two is for a launch that it takes.
  void run(const Job &job, const Launch &launch, Handle stream);
  // The same work, as a graph.
  Owned capture(const Job &job, const Launch &launch);

 private:
  struct Product {
    Owned operation = {nullptr, nullptr};
    Owned right = {nullptr, nullptr};
    Owned left = {nullptr, nullptr};
    Owned result = {nullptr, nullptr};
    cublas::Choice choice;
    bool is_supported = false;
  };

  Product describe(const Job &job, const Launch &launch) const;
  const Product &product_for(const Job &job, const Launch &launch);

  Owned library_ = {nullptr, nullptr};
  Owned preference_ = {nullptr, nullptr};
  Owned workspace_ = {nullptr, nullptr};
  Owned capturing_stream_ = {nullptr, nullptr};
  // By kernel, then rows, depth, columns and the three strides.
  std::map<std::array<int64_t, 7>, Product> products_;
};

}  // namespace frit::runtime::cuda
