#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/cpu/scratch.h"

namespace frit::runtime::cpu {

// The threads of one context, and the functions that compiled kernels call to use them.
class Team {
 public:
  // As Halide emits it. It returns 0 on success.
  using Task = int (*)(void *user_context, int index, uint8_t *closure);
  using Kernel = int (*)(void **arguments);

  // 0 threads is OpenMP's default.
  explicit Team(int threads);

  // The first of `arguments` points to a pointer to this team.
  int call(Kernel kernel, void **arguments);
  int run_tasks(Task task, int first, int count, uint8_t *closure);

 private:
  struct alignas(64) Member {
    Scratch scratch;
    // What is left of its share of the tasks.
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  int work(int member, Task task, uint8_t *closure);

  std::vector<Member> members_;
};

}  // namespace frit::runtime::cpu
