#include "runtime/cpu/team.h"

#include <omp.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <new>

#include "runtime/cpu/openmp.h"
#include "runtime/support/cores.h"
#include "runtime/support/forks.h"

namespace frit::runtime::cpu {
namespace {

// Reading the cgroups' quotas takes tens of microseconds.
constexpr std::chrono::milliseconds time_between_looks(100);

// Under OMP_PROC_BIND or OMP_PLACES a caller is bound to one core, and only OpenMP knows the rest.
bool openmp_binds_threads() {
  return omp_get_proc_bind() != omp_proc_bind_false;
}

bool is_count_left_open(const frit_options &options) {
  return options.threads == 0 && std::getenv("OMP_NUM_THREADS") == nullptr &&
         !openmp_binds_threads();
}

}  // namespace

Team::Team(const frit_options &options)
    : scratches_(options.threads > 0 ? options.threads : omp_get_max_threads()),
      follows_cores_(is_count_left_open(options)),
      prefers_openmp_(options.openmp != 0 || (scratches_.size() > 1 && openmp_binds_threads())) {
  if (options.openmp != 0) {
    vouched_at_ = fork_count();
  }
}

int Team::call(Kernel kernel, void **arguments, Manner manner) {
  manner_ = manner;
  current_scratch = &scratches_.front();
  return kernel(arguments);
}

void Team::follow_cores() {
  if (scratches_.size() == 1) {
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_ && forks_ == fork_count()) {
    return;
  }
  const auto most = static_cast<int>(scratches_.size());
  size_ = follows_cores_ ? std::min(most, available_cores()) : most;
  mask_ = affinity_mask();
  forks_ = fork_count();
  next_look_ = now + time_between_looks;
}

int Team::openmp_threads() {
  follow_cores();
  return size_ > 1 ? usable_openmp_threads(size_, vouched_at_ == forks_) : 1;
}

Team::Source Team::choose_source() {
  // A crowded team shrinks, since a pool beside it would crowd the teams of other artifacts.
  if (const int threads = prefers_openmp_ ? openmp_threads() : 0; threads > 0) {
    if (!openmp_loop_ || std::cmp_not_equal(openmp_loop_->size(), threads)) {
      openmp_loop_.emplace(threads);
    }
    return threads > 1 ? Source::openmp : Source::none;
  }
  follow_cores();
  // A call from a parallel region of the caller's stays on its thread, as a nested region does.
  return size_ > 1 && omp_in_parallel() == 0 ? Source::pool : Source::none;
}

Team::Source Team::source() {
  if (!source_) {
    source_ = choose_source();
  }
  return *source_;
}

void Team::with_openmp(const std::function<void()> &leader) {
  std::exception_ptr failure;
  is_in_region_.store(true, std::memory_order_relaxed);
  // The team keeps its size even for few tasks, since resizing it ends and starts threads.
#pragma omp parallel num_threads(openmp_loop_->size())
  if (const int member = omp_get_thread_num(); member > 0) {
    stand_by(member);
  } else {
    try {
      leader();
    } catch (...) {
      failure = std::current_exception();
    }
    is_in_region_.store(false, std::memory_order_relaxed);
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void Team::stand_by(size_t member) {
  const auto is_over = [&] { return !is_in_region_.load(std::memory_order_relaxed); };
  while (!is_over()) {
    wait_until([&] { return openmp_loop_->has_tasks_for(member) || is_over(); });
    openmp_loop_->work(member);
  }
}

int Team::run_tasks(Task task, int first, int count, uint8_t *closure) {
  int status = 0;
  if (count <= 1 || manner_.is_alone || source() == Source::none) {
    for (int index = 0; index < count && status == 0; ++index) {
      status = task(this, first + (manner_.is_backward ? count - 1 - index : index), closure);
    }
    return status;
  }
  ++loops_shared_;
  const ParallelLoop loop = {
      task, this, closure, scratches_.data(), first, count, manner_.is_backward};
  if (source_ == Source::pool) {
    if (!pool_) {
      pool_ = ThreadPool::borrow(size_, mask_);
    }
    return pool_->run(loop);
  }
  const auto share_out = [&] {
    openmp_loop_->start(loop);
    status = openmp_loop_->finish();
  };
  if (is_in_region_.load(std::memory_order_relaxed)) {
    share_out();
  } else {
    with_openmp(std::cref(share_out));
  }
  return status;
}

extern "C" {

int halide_do_par_for(void *user_context, Task task, int min, int extent, uint8_t *closure) {
  try {
    return static_cast<Team *>(user_context)->run_tasks(task, min, extent, closure);
  } catch (const std::bad_alloc &) {
    return -1;  // No exception can pass through a kernel.
  }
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
  try {
    return tasks > 1 ? std::max(1, static_cast<Team *>(team)->openmp_threads()) : 1;
  } catch (const std::bad_alloc &) {
    return 1;
  }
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
