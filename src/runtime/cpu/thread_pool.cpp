#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <mutex>
#include <optional>
#include <utility>

namespace frit::runtime::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread takes tens of microseconds, which is little beside a gap as long as this.
constexpr std::chrono::milliseconds time_awake(3);

// It has no destructor, so a call may outlast `main`.
struct IdlePools {
  std::mutex mutex;
  ThreadPool *first = nullptr;
};

constinit IdlePools idle;

// A child has none of their threads, and perhaps not the one that holds the mutex.
[[gnu::constructor]] void forget_pools_at_fork() {
  pthread_atfork(nullptr, nullptr, [] { std::construct_at(&idle); });
}

[[gnu::destructor]] void end_pools_at_unload() {
  ThreadPool::end_idle_pools();
}

void futex(std::atomic<uint32_t> &word, int operation, int value) {
  syscall(SYS_futex, &word, operation, value, nullptr);
}

}  // namespace

ThreadPool::Borrowed ThreadPool::borrow(size_t size, const cpu_set_t &mask) {
  {
    const std::scoped_lock lock(idle.mutex);
    for (ThreadPool **link = &idle.first; *link != nullptr; link = &(*link)->next_idle_) {
      if ((*link)->loop_.size() == size && CPU_EQUAL(&(*link)->mask_, &mask)) {
        return Borrowed(std::exchange(*link, (*link)->next_idle_));
      }
    }
  }
  return Borrowed(new ThreadPool(size, mask));
}

void ThreadPool::GiveBack::operator()(ThreadPool *pool) const {
  const std::scoped_lock lock(idle.mutex);
  pool->next_idle_ = std::exchange(idle.first, pool);
}

void ThreadPool::end_idle_pools() {
  std::unique_lock lock(idle.mutex);
  ThreadPool *pool = std::exchange(idle.first, nullptr);
  lock.unlock();
  while (pool != nullptr) {
    delete std::exchange(pool, pool->next_idle_);
  }
}

ThreadPool::ThreadPool(size_t size, const cpu_set_t &mask) : loop_(size), mask_(mask) {
  const auto serve = [](void *pool) -> void * {
    static_cast<ThreadPool *>(pool)->serve();
    return nullptr;
  };
  threads_.reserve(size);
  pthread_t thread = {};
  while (threads_.size() + 1 < size && pthread_create(&thread, nullptr, serve, this) == 0) {
    threads_.push_back(thread);
  }
}

ThreadPool::~ThreadPool() {
  state_ = ending;
  futex(state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  for (const pthread_t thread : threads_) {
    pthread_join(thread, nullptr);
  }
}

// A thread that falls asleep just as a loop starts misses that loop, whose tasks the others take.
int ThreadPool::run(const ParallelLoop &loop) {
  loop_.start(loop);
  if (state_.load(std::memory_order_relaxed) == has_sleepers) {
    state_ = awake;
    futex(state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
  return loop_.finish();
}

void ThreadPool::serve() {
  const size_t member = members_started_++;
  const auto is_ending = [&] { return state_.load(std::memory_order_relaxed) == ending; };
  while (!is_ending()) {
    const auto is_patient = [end = std::optional<Clock::time_point>()]() mutable {
      const Clock::time_point now = Clock::now();
      end = end.value_or(now + time_awake);
      return now < *end;
    };
    if (wait_until([&] { return loop_.has_tasks_for(member) || is_ending(); }, is_patient)) {
      loop_.work(member);
    } else {
      sleep(member);
    }
  }
}

void ThreadPool::sleep(size_t member) {
  uint32_t expected = awake;
  state_.compare_exchange_strong(expected, has_sleepers);
  if (!loop_.has_tasks_for(member)) {
    futex(state_, FUTEX_WAIT_PRIVATE, has_sleepers);
  }
}

}  // namespace frit::runtime::cpu
