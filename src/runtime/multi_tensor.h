#pragma once

#include <cstdint>

#include "frit/runtime.h"

// Multi-tensor apply: how the torch.compile backend runs an elementwise kernel on many tensors,
// such as a step of an optimiser. It is no part of the C interface, and any change to it takes a
// new `multi_tensor_version`.

namespace frit::runtime {

// Given this in place of FRIT_API_VERSION, NAME_api returns a MultiTensorTable.
constexpr uint32_t multi_tensor_version = 0x71000001;

// Calls of the first entry, which must be one launch. None may write what another reads or writes.
struct MultiTensorCall {
  uint32_t count = 0;
  const int64_t *lengths = nullptr;  // for each call, that of its vectors; the rest are scalars
  void *const *addresses = nullptr;  // for each call, its inputs and then its outputs
  void *stream = nullptr;
};

struct MultiTensorTable {
  int (*run)(frit_context *context, const MultiTensorCall *list, frit_error *error);
};

}  // namespace frit::runtime
