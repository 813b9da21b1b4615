#pragma once

#include <cstdint>

#include "frit/runtime.h"
#include "runtime/support/failure.h"

// A kernel that meets a value for which the model has no result leaves the number of that fault in
// its context's fault word. The numbers are those of ir/fault.h.

namespace frit::runtime {

[[noreturn]] inline void refuse_fault(int32_t fault) {
  switch (fault) {
    case 1:
      refuse(FRIT_INDEX_OUT_OF_RANGE, "an index is out of range for the tensor that it indexes, ",
             "as a token beyond the vocabulary or a negative class label would be");
    case 2:
      refuse(FRIT_INVALID_VALUE, "an integer is divided by zero");
    case 3:
      refuse(FRIT_INVALID_VALUE, "a value is outside the domain of its op, ",
             "as a probability above 1 would be");
    default:
      refuse(FRIT_INVALID_VALUE, "an assertion in the model has failed");
  }
}

// How the torch.compile backend finds one artifact's fault when it calls another. It is no part of
// the C interface: given this in place of FRIT_API_VERSION, NAME_api returns a FaultTable.
constexpr uint32_t fault_version = 0x72000001;

struct FaultTable {
  // The word is not 0 once `wait` has a fault to report. Null if calls are not queued.
  const volatile int32_t *(*word_of)(const frit_context *context);
};

}  // namespace frit::runtime
