#include "runtime/cpu/team.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <exception>

namespace frit::runtime::cpu {
namespace {

thread_local Scratch *current_scratch = nullptr;

// OpenMP's threads do not survive a fork, and a child that waited for them would hang.
std::atomic<bool> is_forked_child = false;

bool protect_thread_pool() {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  // Idle threads run OpenMP's code, so unloading this artifact must not unload that library.
  Dl_info library = {};
  if (dladdr(reinterpret_cast<void *>(omp_get_thread_num), &library) != 0) {
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
  return true;
}

bool has_tasks(uint64_t share) {
  return static_cast<uint32_t>(share) < share >> 32;
}

// Spins for some tens of microseconds, and after that lets others have the core between looks.
template <typename Condition>
void wait_until(const Condition &condition) {
  constexpr int spins = 2000;
  for (int look = 0; !condition(); look = std::min(look + 1, spins)) {
    if (look == spins) {
      sched_yield();
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace

Team::Team(int threads) : members_(threads > 0 ? threads : omp_get_max_threads()) {
  if (members_.size() > 1) {
    [[maybe_unused]] static const bool done_once = protect_thread_pool();
  }
}

int Team::call(Kernel kernel, void **arguments) {
  current_scratch = &members_.front().scratch;
  return kernel(arguments);
}

bool Team::can_share() const {
  return members_.size() > 1 && !is_forked_child.load(std::memory_order_relaxed);
}

void Team::with_members(const std::function<void()> &leader) {
  std::exception_ptr failure;
  has_members_.store(true, std::memory_order_relaxed);
  // The team keeps its size even for few tasks, since resizing it ends and starts threads.
#pragma omp parallel num_threads(members_.size())
  if (const int member = omp_get_thread_num(); member > 0) {
    stand_by(member);
  } else {
    try {
      leader();
    } catch (...) {
      failure = std::current_exception();
    }
    has_members_.store(false, std::memory_order_relaxed);
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void Team::stand_by(size_t member) {
  current_scratch = &members_[member].scratch;
  while (has_members_.load(std::memory_order_relaxed)) {
    wait_until([&] {
      return has_tasks(members_[member].share.load(std::memory_order_relaxed)) ||
             !has_members_.load(std::memory_order_relaxed);
    });
    work(member);
  }
}

// Each thread starts on a contiguous share, which is likely to be what it wrote in the kernel
// before, and then helps the others: a thread that the system has paused holds nobody up for long.
void Team::work(size_t member) {
  for (size_t turn = 0; turn < members_.size(); ++turn) {
    std::atomic<uint64_t> &share = members_[(member + turn) % members_.size()].share;
    int finished = 0;
    while (has_tasks(share.load(std::memory_order_relaxed))) {
      const uint64_t taken = share.fetch_add(1, std::memory_order_acquire);
      if (!has_tasks(taken)) {
        break;
      }
      const int index = loop_.first + static_cast<int>(static_cast<uint32_t>(taken));
      if (const int status = loop_.task(this, index, loop_.closure); status != 0) {
        loop_.status.store(status, std::memory_order_relaxed);
      }
      ++finished;
    }
    if (finished > 0 && unfinished_.fetch_sub(finished, std::memory_order_release) == finished) {
      return;
    }
  }
}

void Team::share_out(int count) {
  unfinished_.store(count, std::memory_order_relaxed);
  const uint64_t threads = members_.size();
  const auto start_of = [&](uint64_t member) { return (count * member + threads - 1) / threads; };
  for (uint64_t member = 0; member < threads; ++member) {
    members_[member].share.store(start_of(member + 1) << 32 | start_of(member),
                                 std::memory_order_release);
  }
  work(0);
  wait_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
}

int Team::run_tasks(Task task, int first, int count, uint8_t *closure) {
  if (count <= 1 || !can_share()) {
    int status = 0;
    for (int index = 0; index < count && status == 0; ++index) {
      status = task(this, first + index, closure);
    }
    return status;
  }
  ++loops_shared_;
  loop_.task = task;
  loop_.closure = closure;
  loop_.first = first;
  loop_.status.store(0, std::memory_order_relaxed);
  if (has_members_.load(std::memory_order_relaxed)) {
    share_out(count);
  } else {
    with_members([this, count] { share_out(count); });
  }
  return loop_.status.load(std::memory_order_relaxed);
}

extern "C" {

int halide_do_par_for(void *user_context, Team::Task task, int min, int extent, uint8_t *closure) {
  return static_cast<Team *>(user_context)->run_tasks(task, min, extent, closure);
}

void *halide_malloc(void * /*user_context*/, size_t bytes) {
  return current_scratch->take(bytes);
}

void halide_free(void * /*user_context*/, void *data) {
  current_scratch->give_back(data);
}

int halide_error_out_of_memory(void * /*user_context*/) {
  return -1;
}

int halide_error_buffer_allocation_too_large(void * /*user_context*/, const char * /*name*/,
                                             uint64_t /*bytes*/, uint64_t /*limit*/) {
  return -1;
}

int frit_thread_count(void *team, int tasks) {
  return tasks > 1 ? static_cast<Team *>(team)->thread_count() : 1;
}

void *frit_take_scratch(void *team, int thread, size_t bytes) {
  return static_cast<Team *>(team)->scratch_of(thread).take(bytes);
}

void frit_give_back_scratch(void *team, int thread, const void *data) {
  static_cast<Team *>(team)->scratch_of(thread).give_back(data);
}

int32_t frit_report_fault(int32_t *fault_word, int32_t fault) {
  std::atomic_ref(*fault_word).store(fault, std::memory_order_relaxed);
  return 0;
}
}

}  // namespace frit::runtime::cpu
