#include "interrupts.h"

#include <unistd.h>

namespace frit::python {
namespace {

struct sigaction earlier;
volatile int32_t was_interrupted = 0;

void note_interrupt(int number) {
  was_interrupted = 1;
  earlier.sa_handler(number);
}

}  // namespace

Interruptible::Interruptible() {
  is_installed_ = gettid() == getpid() && sigaction(SIGINT, nullptr, &earlier) == 0 &&
                  (earlier.sa_flags & SA_SIGINFO) == 0 && earlier.sa_handler != SIG_DFL &&
                  earlier.sa_handler != SIG_IGN;
  if (is_installed_) {
    was_interrupted = 0;
    struct sigaction own = earlier;
    own.sa_handler = note_interrupt;
    sigaction(SIGINT, &own, nullptr);
  }
}

Interruptible::~Interruptible() {
  if (is_installed_) {
    sigaction(SIGINT, &earlier, nullptr);
  }
}

const volatile int32_t *Interruptible::flag() const {
  return is_installed_ ? &was_interrupted : nullptr;
}

}  // namespace frit::python
