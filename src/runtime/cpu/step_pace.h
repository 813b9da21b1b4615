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
  using Clock = std::chrono::steady_clock;

  bool is_alone() const {
    return steps_ >= trial && (steps_ < 2 * trial ? least_[0] < short_step : least_[1] < least_[0]);
  }

  void note(Clock::duration time) {
    const bool was_alone = is_alone();
    if (steps_ < 2 * trial) {
      least_[was_alone ? 1 : 0] = std::min(least_[was_alone ? 1 : 0], time);
    }
    if (++steps_ == period || (was_alone && time > 4 * short_step)) {
      *this = {};
    }
  }

 private:
  static constexpr int trial = 8;
  static constexpr int period = 1024;
  static constexpr std::chrono::microseconds short_step{10};

  int steps_ = 0;
  std::array<Clock::duration, 2> least_ = {Clock::duration::max(), Clock::duration::max()};
};

}  // namespace frit::runtime::cpu
