#include "system/interrupts.h"

#include <array>
#include <atomic>
#include <csignal>

#include "ir/error.h"

namespace frit {
namespace {

constexpr std::array signals = {SIGINT, SIGTERM, SIGHUP};

std::array<struct sigaction, signals.size()> earlier_actions;
std::atomic<int> waiting_signal = 0;
std::atomic<int> alive = 0;

}  // namespace

DeferredInterrupts::DeferredInterrupts() {
  if (alive++ > 0) {
    return;
  }
  struct sigaction note = {};
  note.sa_handler = [](int signal) { waiting_signal = signal; };
  note.sa_flags = SA_RESTART;
  for (size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals[index], nullptr, &earlier_actions[index]);
    // One that is ignored, as under nohup, stays so.
    if (earlier_actions[index].sa_handler != SIG_IGN) {
      sigaction(signals[index], &note, nullptr);
    }
  }
}

DeferredInterrupts::~DeferredInterrupts() {
  if (--alive > 0) {
    return;
  }
  for (size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals[index], &earlier_actions[index], nullptr);
  }
  if (const int signal = waiting_signal.exchange(0); signal != 0) {
    std::raise(signal);
  }
}

bool is_interrupted() {
  return waiting_signal != 0;
}

void check_interrupts() {
  if (is_interrupted()) {
    fail("interrupted");
  }
}

}  // namespace frit
