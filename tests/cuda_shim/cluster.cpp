// Each thread is a fiber, and runs until it must wait. A warp goes as far as it can before the next
// starts, and so does a block of a cluster, so a missing barrier shows as a wrong result. Odd
// blocks run their threads backwards, and odd clusters their blocks.

#include "cluster.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <set>
#include <span>
#include <string>

#include "fiber.h"
#include "ptx.h"

// The process has preloaded these, since no kernel would load otherwise.
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const void *start, size_t bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const void *start, size_t bytes);
[[gnu::weak]] void *__asan_region_is_poisoned(void *start, size_t bytes);
[[gnu::weak]] void __sanitizer_print_stack_trace();
}

namespace shim {
namespace {

struct Barrier {
  unsigned arrived = 0;
  unsigned phase = 0;

  // Whether the phase `awaited` is over, which it is once `threads` have arrived.
  bool has_passed(unsigned awaited, unsigned threads) {
    if (phase == awaited && arrived >= threads) {
      arrived = 0;
      ++phase;
    }
    return phase != awaited;
  }
};

enum class State : unsigned char { ready, waiting, at_meeting, finished };

struct Thread : ThreadState {
  Fiber fiber;
  Point place = {};
  State state = State::ready;
  const std::function<bool()> *condition = nullptr;
  unsigned mask = 0;  // of its meeting
  Word value = 0;
  unsigned cluster_phase = 0;  // in which it last arrived
};

struct Block {
  Point place = {};
  std::span<Thread *const> threads;
  unsigned live = 0;
  bool has_started = false;
  std::array<Barrier, 16> barriers = {};  // the first is that of `__syncthreads`
  int line = 0;
  std::array<bool, 2> votes = {};  // of even phases and of odd ones
};

struct Cluster {
  const Kernel &kernel;
  void *const *parameters;
  unsigned shared_bytes;
  std::vector<Block> blocks;
  unsigned live = 0;
  Barrier barrier;
  std::map<unsigned, Mbarrier> mbarriers;
  Meeting meeting = {};
};

alignas(1024) unsigned char windows[most_cluster_blocks][window_bytes];

// What is running.
Cluster *cluster = nullptr;
Block *block = nullptr;
Thread *thread = nullptr;

void suspend(State state) {
  thread->state = state;
  thread->fiber.suspend();
}

void enter() {
  cluster->kernel.run_thread(cluster->parameters);
  // Barriers no longer count this thread.
  --block->live;
  --cluster->live;
  cluster->barrier.arrived -= thread->cluster_phase == cluster->barrier.phase ? 1 : 0;
  suspend(State::finished);
}

bool synchronize(int line, bool vote) {
  Barrier &barrier = block->barriers[0];
  const unsigned phase = barrier.phase;
  if (barrier.arrived++ == 0) {
    block->line = line;
    block->votes[phase % 2] = false;
  } else if (line != block->line) {
    report("the threads of a block wait at different barriers");
  }
  block->votes[phase % 2] |= vote;
  thread->doing = "__syncthreads";
  wait_until([&] { return barrier.has_passed(phase, block->live); });
  thread->doing = nullptr;
  return block->votes[phase % 2];
}

unsigned in_order(unsigned step, size_t count, unsigned parity) {
  return parity % 2 == 0 ? step : count - 1 - step;
}

using Warp = std::span<Thread *const>;

// Whether every lane of `mask` that still runs waits with that mask.
bool is_complete(Warp warp, unsigned mask) {
  return std::ranges::all_of(warp, [&](const Thread *lane) {
    const bool came = lane->state == State::at_meeting && lane->mask == mask;
    return came || (mask >> lane->index % warp_size & 1U) == 0 || lane->state == State::finished;
  });
}

bool hold_a_meeting(Warp warp) {
  const auto caller = std::ranges::find_if(warp, [&](const Thread *lane) {
    return lane->state == State::at_meeting && is_complete(warp, lane->mask);
  });
  if (caller == warp.end()) {
    return false;
  }
  cluster->meeting.present = 0;
  for (Thread *lane : warp) {
    if (lane->state == State::at_meeting && lane->mask == (*caller)->mask) {
      cluster->meeting.present |= 1U << lane->index % warp_size;
      cluster->meeting.values[lane->index % warp_size] = lane->value;
      lane->state = State::ready;
    }
  }
  return true;
}

// These two say whether any thread could run.
bool run_warp(Warp warp) {
  for (Thread *lane : warp) {
    thread = lane;
    if (lane->state == State::waiting && (*lane->condition)()) {
      lane->state = State::ready;
    }
  }
  Device &device = *cluster->kernel.device;
  bool has_run = false;
  do {
    for (unsigned step = 0; step < warp.size(); ++step) {
      device.lane = in_order(step, warp.size(), block->place.x);
      thread = warp[device.lane];
      if (thread->state == State::ready) {
        device.thread = thread->place;
        thread->fiber.resume();
        has_run = true;
      }
    }
  } while (hold_a_meeting(warp));
  return has_run;
}

bool run_block(unsigned rank) {
  block = &cluster->blocks[rank];
  block->has_started = true;
  cluster->kernel.device->block = block->place;
  cluster->kernel.device->shared = windows[rank];
  const size_t size = block->threads.size();
  const size_t warps = (size + warp_size - 1) / warp_size;
  bool has_run = false;
  for (bool is_moving = true; is_moving && block->live > 0; has_run |= is_moving) {
    is_moving = false;
    for (unsigned step = 0; step < warps; ++step) {
      const size_t first = size_t{in_order(step, warps, block->place.x)} * warp_size;
      is_moving |=
          run_warp(block->threads.subspan(first, std::min<size_t>(warp_size, size - first)));
    }
  }
  return has_run;
}

[[noreturn]] void report_deadlock() {
  std::string text = "a deadlock, as these wait for what will never come:";
  for (const Block &stuck : cluster->blocks) {
    std::set<std::string> named;
    for (const Thread *each : stuck.threads) {
      const std::string doing = each->doing == nullptr ? "a shuffle" : each->doing;
      if (each->state != State::finished && named.insert(doing).second) {
        text += "\n  thread " + std::to_string(each->index) + " of block " +
                std::to_string(stuck.place.x) + ", in " + doing;
      }
    }
  }
  thread = nullptr;
  report(text.c_str());
}

void run_cluster(Cluster running, Point first, std::span<Thread *const> threads) {
  cluster = &running;
  const unsigned ranks = running.kernel.cluster_blocks;
  const unsigned size = threads.size() / ranks;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    std::memset(windows[rank], 0xff, running.shared_bytes);
    running.blocks.push_back({.place = {first.x + rank, first.y, first.z},
                              .threads = threads.subspan(size_t{rank} * size, size),
                              .live = size});
  }
  for (Thread *each : threads) {
    each->fiber.start(enter);
    each->state = State::ready;
    each->cluster_phase = ~0U;
    each->copies.clear();
    each->products.clear();
  }
  running.live = threads.size();
  while (running.live > 0) {
    bool has_run = false;
    for (unsigned step = 0; step < ranks; ++step) {
      has_run |= run_block(in_order(step, ranks, first.x / ranks));
    }
    if (!has_run) {
      report_deadlock();
    }
  }
  for (const auto &[address, barrier] : running.mbarriers) {
    if (!barrier.copies.empty()) {
      report("a block ends with a TMA copy in flight");
    }
  }
  cluster = nullptr;
}

// They are kept between launches, for their stacks.
std::vector<Thread *> threads_for(Point extents, unsigned blocks) {
  static std::deque<Thread> kept;
  const unsigned size = extents.x * extents.y * extents.z;
  kept.resize(std::max(kept.size(), size_t{size} * blocks));
  std::vector<Thread *> threads;
  for (unsigned place = 0; place < size * blocks; ++place) {
    const unsigned index = place % size;
    kept[place].index = index;
    kept[place].place = {index % extents.x, index / extents.x % extents.y,
                         index / extents.x / extents.y};
    threads.push_back(&kept[place]);
  }
  return threads;
}

void require_alignment(Word address, size_t alignment) {
  if ((address & (alignment - 1)) != 0) {
    report("a misaligned access");
  }
}

}  // namespace

void run_grid(const Kernel &kernel, void *const *parameters, Point blocks, Point threads,
              unsigned shared_bytes) {
  *kernel.device = {.threads = threads,
                    .blocks = blocks,
                    .cluster_shared = windows[0],
                    .synchronize = synchronize,
                    .meet = meet,
                    .decode = decode,
                    .execute = execute,
                    .report = report};
  const std::vector<Thread *> fibers = threads_for(threads, kernel.cluster_blocks);
  for (unsigned rank = 0; rank < kernel.cluster_blocks; ++rank) {
    __asan_unpoison_memory_region(windows[rank], shared_bytes);
    __asan_poison_memory_region(windows[rank] + shared_bytes, window_bytes - shared_bytes);
  }
  for (unsigned z = 0; z < blocks.z; ++z) {
    for (unsigned y = 0; y < blocks.y; ++y) {
      for (unsigned x = 0; x < blocks.x; x += kernel.cluster_blocks) {
        run_cluster({kernel, parameters, shared_bytes}, {x, y, z}, fibers);
      }
    }
  }
}

void report(const char *fault) {
  const bool is_named = thread != nullptr && thread->doing != nullptr;
  std::fprintf(stderr, "CUDA shim: %s%s%s\n", fault, is_named ? ", in " : "",
               is_named ? thread->doing : "");
  __sanitizer_print_stack_trace();
  std::_Exit(EXIT_FAILURE);
}

void AsyncGroups::finish_all_but(Word groups) {
  auto next = work_.begin();
  for (; next != work_.end() && next->first + groups < committed_; ++next) {
    next->second();
  }
  work_.erase(work_.begin(), next);
}

ThreadState &this_thread() {
  return *thread;
}

std::map<unsigned, Mbarrier> &mbarriers() {
  return cluster->mbarriers;
}

const Meeting *meet(unsigned mask, Word value) {
  if ((mask >> thread->index % warp_size & 1U) == 0) {
    report("a lane is missing from the mask of its own shuffle");
  }
  thread->mask = mask;
  thread->value = value;
  suspend(State::at_meeting);
  return &cluster->meeting;
}

void wait_until(const std::function<bool()> &condition) {
  thread->condition = &condition;
  suspend(State::waiting);
}

std::function<bool()> arrive_at_named_barrier(unsigned name, unsigned threads) {
  if (name >= block->barriers.size() || threads % warp_size != 0) {
    report("there are 16 barriers, and they count whole warps");
  }
  Barrier &barrier = block->barriers[name];
  const unsigned phase = barrier.phase;
  ++barrier.arrived;
  barrier.has_passed(phase, threads);
  return [&barrier, phase] { return barrier.phase != phase; };
}

void arrive_at_cluster_barrier() {
  thread->cluster_phase = cluster->barrier.phase;
  ++cluster->barrier.arrived;
}

void await_cluster_barrier() {
  wait_until([] { return cluster->barrier.has_passed(thread->cluster_phase, cluster->live); });
}

unsigned own_rank() {
  return block - cluster->blocks.data();
}

std::byte *shared_at(Word address, size_t bytes, size_t alignment) {
  const Word rank = address / window_bytes;
  const Word offset = address % window_bytes;
  require_alignment(address, alignment);
  if (rank >= cluster->blocks.size() || offset + bytes > cluster->shared_bytes) {
    report("an access outside shared memory");
  }
  if (!cluster->blocks[rank].has_started || cluster->blocks[rank].live == 0) {
    report("an access to a block that has not started, or has ended");
  }
  return reinterpret_cast<std::byte *>(windows[rank] + offset);
}

std::byte *global_at(Word address, size_t bytes, size_t alignment) {
  auto *place = reinterpret_cast<std::byte *>(address);
  require_alignment(address, alignment);
  if (__asan_region_is_poisoned(place, bytes) != nullptr) {
    report("an access outside an allocation");
  }
  return place;
}

}  // namespace shim
