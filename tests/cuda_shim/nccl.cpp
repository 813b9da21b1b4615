// A stand-in for libnccl.so.2, which can only gather. It is the first of two ranks, and the other
// has the same data.

#include <cstring>

#include "driver.h"

namespace frit::runtime::cuda {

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
    std::memcpy(output, input, bytes);
    std::memcpy(static_cast<char *>(output) + bytes, input, bytes);
    return success;
  });
}

}  // namespace frit::runtime::cuda
