#pragma once

namespace frit {

// While one lives, SIGINT, SIGTERM and SIGHUP only take note of themselves, so that temporary files
// and child processes can be cleared away. The signal takes its course when the last is destroyed.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts &) = delete;
  DeferredInterrupts &operator=(const DeferredInterrupts &) = delete;
  ~DeferredInterrupts();
};

bool is_interrupted();
// Throws an Error if a signal is waiting.
void check_interrupts();

}  // namespace frit
