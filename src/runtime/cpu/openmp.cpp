#include "runtime/cpu/openmp.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "runtime/support/forks.h"
#include "runtime/support/system_files.h"

namespace frit::runtime::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Nanoseconds on a core, and in the queue for one.
struct Times {
  int64_t running = 0;
  int64_t queued = 0;
};

Times times_since_last_asked() noexcept {
  thread_local Times last;
  try {
    const std::string text = read_system_file("/proc/thread-self/schedstat");
    const Times before = std::exchange(last, {number_at(text, 0), number_at(text, 1)});
    return {last.running - before.running, last.queued - before.queued};
  } catch (...) {
    return {};
  }
}

// The part of its time that the team has spent waiting for cores since it was last asked.
double crowding_of_team(int threads) {
  int64_t running = 0;
  int64_t queued = 0;
#pragma omp parallel num_threads(threads) reduction(+ : running, queued)
  {
    const Times times = times_since_last_asked();
    running += times.running;
    queued += times.queued;
  }
  return queued > 0 ? static_cast<double>(queued) / static_cast<double>(running + queued) : 0;
}

// Cuts a crowded team down to the cores that it gets, for longer each time that it still is.
class Backoff {
 public:
  int limit(int threads) {
    const Clock::time_point now = Clock::now();
    if (now < end_) {
      return std::min(threads, cores_);
    }
    if (regions_++ == 0) {
      crowding_of_team(threads);
      last_look_ = now;
    }
    if (regions_ <= 8 || now - last_look_ < 20ms) {
      return threads;
    }
    const double crowding = crowding_of_team(threads);
    // Threads that wake after a pause may share a core for a moment, so it takes two looks.
    const bool was_crowded = std::exchange(is_crowded_, crowding >= 0.2);
    if (!was_crowded || !is_crowded_) {
      regions_ = 1;
      last_look_ = now;
      length_ = shortest;
      return threads;
    }
    regions_ = 0;
    cores_ = std::max(1, static_cast<int>(threads * (1 - crowding)));
    end_ = now + std::exchange(length_, std::min(4 * length_, longest));
    return cores_;
  }

 private:
  static constexpr std::chrono::milliseconds shortest = 100ms;
  static constexpr std::chrono::milliseconds longest = 3s;

  int regions_ = 0;
  int cores_ = 0;
  bool is_crowded_ = false;
  Clock::time_point last_look_;
  Clock::time_point end_;
  std::chrono::milliseconds length_ = shortest;
};

// Starts up to `count` threads together, and ends them.
int startable_threads(int count) {
  struct Trial {
    std::mutex *gate = nullptr;
    pthread_t thread = {};
    pid_t id = 0;
  };
  const auto pass_gate = [](void *argument) -> void * {
    Trial &trial = *static_cast<Trial *>(argument);
    const std::scoped_lock lock(*trial.gate);
    trial.id = gettid();
    return nullptr;
  };
  std::mutex gate;
  std::vector<Trial> trials(count, {&gate});
  int started = 0;
  gate.lock();
  while (started < count &&
         pthread_create(&trials[started].thread, nullptr, pass_gate, &trials[started]) == 0) {
    ++started;
  }
  gate.unlock();
  for (int index = 0; index < started; ++index) {
    pthread_join(trials[index].thread, nullptr);
    // It counts against the system's limits for a moment longer.
    for (int look = 0; look < 1000 && tgkill(getpid(), trials[index].id, 0) == 0; ++look) {
      usleep(10);
    }
  }
  return started;
}

// OpenMP keeps threads for each thread that has led a region. This is what is known of them.
struct Leader {
  enum class Threads : uint8_t { unknown, of_this_process, perhaps_of_a_parent };

  Threads threads = Threads::unknown;
  bool were_ended = false;
  int most_tried = 1;
  int most_started = 1;
  Backoff backoff;
};

thread_local Leader leader;

// OpenMP starts them again when it needs them, so the child can use it too, for any library.
void end_threads_before_fork() {
  const bool is_own = leader.threads == Leader::Threads::of_this_process;
  leader = {leader.threads, is_own && omp_pause_resource_all(omp_pause_soft) == 0};
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(end_threads_before_fork, nullptr, [] {
    leader.threads = leader.were_ended ? leader.threads : Leader::Threads::perhaps_of_a_parent;
  });
}

// Idle threads run OpenMP's code, so unloading this artifact must not unload that library.
[[gnu::constructor]] void keep_library_loaded() {
  Dl_info library = {};
  if (dladdr(reinterpret_cast<void *>(omp_get_thread_num), &library) != 0) {
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

}  // namespace

int usable_openmp_threads(int wanted, bool is_vouched_for) {
  using enum Leader::Threads;
  if (is_vouched_for) {
    leader.threads = of_this_process;
  } else if (leader.threads == unknown) {
    // The thread that forked is a child's first.
    const bool has_forked = gettid() == getpid() && is_forked_child();
    leader.threads = has_forked ? perhaps_of_a_parent : of_this_process;
  }
  if (leader.threads != of_this_process) {
    return 0;
  }
  if (wanted > leader.most_tried) {
    leader.most_started = 1 + startable_threads(wanted - 1);
    leader.most_tried = wanted;
  }
  const int threads = std::min(wanted, leader.most_started);
  return threads > 1 ? leader.backoff.limit(threads) : 1;
}

}  // namespace frit::runtime::cpu
