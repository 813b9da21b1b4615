// A stand-in for libnccl.so.2, which can only gather. It is the first of two ranks, and the other
// has the same data.

#include <atomic>
#include <cstring>
#include <optional>

#include "driver.h"

namespace frit::runtime::cuda {

namespace {

std::optional<Result> state_once_lost;
std::atomic<bool> is_aborted = false;

}  // namespace

// From now on the other rank does not answer, and the communicator is in this state.
extern "C" void shim_lose_rank(Result state) {
  state_once_lost = state;
}

extern "C" Result ncclCommGetAsyncError(Handle /*communicator*/, Result *state) {
  *state = state_once_lost.value_or(success);
  return success;
}

extern "C" Result ncclCommAbort(Handle /*communicator*/) {
  is_aborted = true;
  is_aborted.notify_all();
  return success;
}

extern "C" Result ncclCommUserRank(Handle /*communicator*/, int *rank) {
  *rank = 0;
  return success;
}

extern "C" Result ncclCommCount(Handle /*communicator*/, int *ranks) {
  *ranks = 2;
  return success;
}

extern "C" Result ncclAllGather(const void *input, void *output, size_t bytes, int /*type*/,
                                Handle /*communicator*/, Handle stream) {
  return enqueue(stream, [=] {
    if (state_once_lost) {
      is_aborted.wait(false);
      return success;
    }
    std::memcpy(output, input, bytes);
    std::memcpy(static_cast<char *>(output) + bytes, input, bytes);
    return success;
  });
}

}  // namespace frit::runtime::cuda
