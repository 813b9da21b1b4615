#pragma once

#include <cstddef>

namespace shim {

// A stack, and a place in it to go on from. `swapcontext` would do, but for its system call, and a
// kernel switches threads at every shuffle.
class Fiber {
 public:
  Fiber();
  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;
  ~Fiber();

  // The next `resume` calls `entry`, which must end with a `suspend` that is never resumed.
  void start(void (*entry)());
  void resume();
  // From within the fiber: goes back to the caller of `resume`.
  void suspend();

 private:
  std::byte *stack_;
  void *own_ = nullptr;
  void *caller_ = nullptr;
};

}  // namespace shim
