// Each thread is a fiber, and runs until it must wait. A warp goes as far as it can before the next
// starts, so a missing barrier shows as a wrong result. Odd blocks run their threads backwards.

#include "block.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "fiber.h"

// The process has preloaded these, since no kernel would load otherwise.
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const void *start, size_t bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const void *start, size_t bytes);
}

namespace shim {
namespace {

enum class State : unsigned char { ready, at_barrier, at_meeting, finished };

struct Thread {
  Fiber fiber;
  State state = State::ready;
  int line = 0;       // of its barrier
  unsigned mask = 0;  // of its meeting
  Word value = 0;
};

[[noreturn]] void report(const char *fault) {
  std::fprintf(stderr, "CUDA shim: %s\n", fault);
  std::_Exit(EXIT_FAILURE);
}

class Block {
 public:
  Block(const Kernel &kernel, void *const *parameters, Point blocks, Point threads)
      : kernel_(kernel),
        parameters_(parameters),
        device_{.threads = threads,
                .blocks = blocks,
                .synchronize = synchronize,
                .meet = meet,
                .report = report},
        size_(threads.x * threads.y * threads.z) {
    threads_.resize(std::max<size_t>(threads_.size(), size_));
  }

  void run(Point place) {
    running_ = this;
    device_.block = place;
    for (unsigned index = 0; index < size_; ++index) {
      threads_[index].fiber.start(enter);
      threads_[index].state = State::ready;
    }
    const unsigned warps = (size_ + warp_size - 1) / warp_size;
    do {
      for (unsigned step = 0; step < warps; ++step) {
        run_warp(in_order(step, warps) * warp_size);
      }
    } while (open_barrier());
    running_ = nullptr;
  }

 private:
  static void wait(State state) {
    running_->current_->state = state;
    running_->current_->fiber.suspend();
  }

  static void enter() {
    running_->kernel_.run_thread(&running_->device_, running_->parameters_);
    wait(State::finished);
  }

  static void synchronize(int line) {
    running_->current_->line = line;
    wait(State::at_barrier);
  }

  static const Meeting *meet(unsigned mask, Word value) {
    if ((mask >> running_->device_.lane & 1U) == 0) {
      report("a lane is missing from the mask of its own shuffle");
    }
    running_->current_->mask = mask;
    running_->current_->value = value;
    wait(State::at_meeting);
    return &running_->meeting_;
  }

  unsigned in_order(unsigned step, unsigned count) const {
    return device_.block.x % 2 == 0 ? step : count - 1 - step;
  }

  void resume(unsigned index) {
    const Point &extents = device_.threads;
    device_.thread = {index % extents.x, index / extents.x % extents.y,
                      index / extents.x / extents.y};
    device_.lane = index % warp_size;
    current_ = &threads_[index];
    current_->fiber.resume();
  }

  void run_warp(unsigned first) {
    const unsigned lanes = std::min(warp_size, size_ - first);
    do {
      for (unsigned step = 0; step < lanes; ++step) {
        const unsigned index = first + in_order(step, lanes);
        if (threads_[index].state == State::ready) {
          resume(index);
        }
      }
    } while (hold_a_meeting(first, lanes));
  }

  // Whether every lane of `mask` that still runs waits with that mask.
  static bool is_complete(unsigned first, unsigned lanes, unsigned mask) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      const Thread &thread = threads_[first + lane];
      const bool came = thread.state == State::at_meeting && thread.mask == mask;
      if ((mask >> lane & 1U) != 0 && !came && thread.state != State::finished) {
        return false;
      }
    }
    return true;
  }

  bool hold_a_meeting(unsigned first, unsigned lanes) {
    for (unsigned caller = first; caller < first + lanes; ++caller) {
      const unsigned mask = threads_[caller].mask;
      if (threads_[caller].state != State::at_meeting || !is_complete(first, lanes, mask)) {
        continue;
      }
      meeting_.present = 0;
      for (unsigned lane = 0; lane < lanes; ++lane) {
        Thread &thread = threads_[first + lane];
        if (thread.state == State::at_meeting && thread.mask == mask) {
          meeting_.present |= 1U << lane;
          meeting_.values[lane] = thread.value;
          thread.state = State::ready;
        }
      }
      return true;
    }
    return false;
  }

  // False when every thread has finished.
  bool open_barrier() const {
    int line = 0;
    for (unsigned index = 0; index < size_; ++index) {
      Thread &thread = threads_[index];
      if (thread.state == State::at_meeting) {
        report("a shuffle waits for a lane that will never come");
      }
      if (thread.state == State::at_barrier) {
        if (line != 0 && line != thread.line) {
          report("the threads of a block wait at different barriers");
        }
        line = thread.line;
        thread.state = State::ready;
      }
    }
    return line != 0;
  }

  static inline Block *running_ = nullptr;
  // Kept between launches, for their stacks.
  static inline std::deque<Thread> threads_;

  const Kernel &kernel_;
  void *const *parameters_;
  Device device_;
  unsigned size_;
  Thread *current_ = nullptr;
  Meeting meeting_ = {};
};

}  // namespace

void run_blocks(const Kernel &kernel, void *const *parameters, Point blocks, Point threads,
                unsigned shared_bytes) {
  __asan_poison_memory_region(kernel.shared + shared_bytes, most_shared_bytes - shared_bytes);
  Block block(kernel, parameters, blocks, threads);
  for (unsigned z = 0; z < blocks.z; ++z) {
    for (unsigned y = 0; y < blocks.y; ++y) {
      for (unsigned x = 0; x < blocks.x; ++x) {
        std::memset(kernel.shared, 0xff, shared_bytes);
        block.run({x, y, z});
      }
    }
  }
  __asan_unpoison_memory_region(kernel.shared, most_shared_bytes);
}

}  // namespace shim
