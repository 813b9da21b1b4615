#pragma once

#include <cstdint>

#include "frit/runtime.h"

// What the torch.compile backend needs beyond the C interface. Any change to it takes a new
// `backend_version`.

namespace frit::runtime {

// Given this in place of FRIT_API_VERSION, NAME_api returns a BackendTable.
constexpr uint32_t backend_version = 0x71000002;

// Multi-tensor apply, as for an optimiser's step: calls of the first entry, which must be one
// launch. None may write what another reads or writes.
struct MultiTensorCall {
  uint32_t count = 0;
  const int64_t *lengths = nullptr;  // for each call, that of its vectors; the rest are scalars
  void *const *addresses = nullptr;  // for each call, its inputs and then its outputs
  void *stream = nullptr;
};

struct BackendTable {
  int (*run)(frit_context *context, const MultiTensorCall *list, frit_error *error);
  // A caller may lend a call its arena, which starts on a boundary of 256 bytes.
  int (*measure_arena)(const frit_model *model, const frit_call *call, uint64_t *bytes,
                       frit_error *error);
  int (*run_in)(frit_context *context, const frit_call *call, void *arena, uint64_t bytes,
                frit_error *error);
};

}  // namespace frit::runtime
