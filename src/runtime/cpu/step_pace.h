#pragma once

#include <algorithm>
#include <array>
#include <chrono>

namespace frit::runtime::cpu {

// Whether the steps of one loop run on one thread. What a short step reads is still in the cache
// from the step before, so handing it to others can take longer than its work. That depends on the
// machine, so both ways are timed now and then. They give the same bits.
class StepPace {
 public:
  template <typename Step>
  void take_step(const Step &step) {
    const bool alone = is_alone();
    // Reading the clock is a fair part of a short step.
    const bool is_timed = steps_ < 2 * trial || (alone && steps_ % trial == 0);
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    step(alone);
    const Clock::duration time = is_timed ? Clock::now() - start : Clock::duration();
    if (steps_ < 2 * trial) {
      least_[alone ? 1 : 0] = std::min(least_[alone ? 1 : 0], time);
    }
    if (++steps_ == period || (alone && time > 4 * short_step)) {
      *this = {};
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int trial = 8;
  static constexpr int period = 1024;
  static constexpr std::chrono::microseconds short_step{10};

  bool is_alone() const {
    return steps_ >= trial && (steps_ < 2 * trial ? least_[0] < short_step : least_[1] < least_[0]);
  }

  int steps_ = 0;
  std::array<Clock::duration, 2> least_ = {Clock::duration::max(), Clock::duration::max()};
};

}  // namespace frit::runtime::cpu
