#pragma once

#include <csignal>
#include <cstdint>

namespace frit::python {

// While it lives on the main thread, Ctrl-C also sets a flag that a model's loops look at. Python's
// own handler only takes note, and would wait for the call to end.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible &) = delete;
  Interruptible &operator=(const Interruptible &) = delete;
  ~Interruptible();

  // Null if nothing can set it.
  const volatile int32_t *flag() const;

 private:
  bool is_installed_ = false;
};

}  // namespace frit::python
