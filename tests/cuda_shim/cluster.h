#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "kernel.h"

namespace shim {

constexpr unsigned most_cluster_blocks = 8;
// A shared address is a block's rank in its cluster times this, plus an offset.
constexpr unsigned window_bytes = 1U << 18;

// Runs every cluster of a launch, one at a time. What a GPU could not finish ends the process with
// a message. Only one thread may be in here at a time.
void run_grid(const Kernel &kernel, void *const *parameters, Point blocks, Point threads,
              unsigned shared_bytes);

// The rest is for instructions, which call it on the fiber of a kernel's thread.

// Ends the process.
[[noreturn]] void report(const char *fault);

// Asynchronous work. None is done until it is waited for, so that a missing wait shows.
class AsyncGroups {
 public:
  void start(std::function<void()> work) { work_.emplace_back(committed_, std::move(work)); }
  void commit() { ++committed_; }
  void finish_all_but(Word groups);
  void clear() { work_.clear(); }

 private:
  Word committed_ = 0;
  std::vector<std::pair<Word, std::function<void()>>> work_;
};

struct ThreadState {
  unsigned index = 0;           // in its block
  const char *doing = nullptr;  // for messages
  AsyncGroups copies;
  AsyncGroups products;
};

struct Mbarrier {
  int expected = 0;
  int pending = 0;
  long pending_bytes = 0;
  unsigned phase = 0;
  std::vector<std::function<void()>> copies;  // in flight
};

ThreadState &this_thread();
// By their shared addresses.
std::map<unsigned, Mbarrier> &mbarriers();

// Waits for the lanes of `mask`.
const Meeting *meet(unsigned mask, Word value);
// Lets the other warps run as far as they can, once at least.
void wait_until(const std::function<bool()> &condition);

// Gives what the thread may then wait for: that `threads` have arrived.
std::function<bool()> arrive_at_named_barrier(unsigned name, unsigned threads);
void arrive_at_cluster_barrier();
void await_cluster_barrier();

unsigned own_rank();
// Each reports an access that is misaligned or out of bounds.
std::byte *shared_at(Word address, size_t bytes, size_t alignment);
std::byte *global_at(Word address, size_t bytes, size_t alignment);

}  // namespace shim
