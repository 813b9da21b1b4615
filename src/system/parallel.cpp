#include "system/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "runtime/support/cores.h"

namespace frit {

size_t core_count() {
  return runtime::available_cores();
}

void run_in_parallel(size_t count, const std::function<void(size_t)> &run) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        run(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> threads(std::min(core_count(), count));
    std::ranges::generate(threads, [&] { return std::jthread(work); });
  }
  for (const std::exception_ptr &failure : failures) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

}  // namespace frit
