#include "runtime/cpu/team.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <cstddef>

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

// Each thread starts on a contiguous share, which is likely to be what it wrote in the kernel
// before, and then helps the others: a thread that the system has paused holds nobody up for long.
int Team::work(int member, Task task, uint8_t *closure) {
  current_scratch = &members_[member].scratch;
  for (size_t turn = 0; turn < members_.size(); ++turn) {
    Member &owner = members_[(member + turn) % members_.size()];
    while (owner.next.load(std::memory_order_relaxed) < owner.end) {
      const int64_t index = owner.next.fetch_add(1, std::memory_order_relaxed);
      const int status = index < owner.end ? task(this, static_cast<int>(index), closure) : 0;
      if (status != 0) {
        return status;
      }
    }
  }
  return 0;
}

int Team::run_tasks(Task task, int first, int count, uint8_t *closure) {
  const int threads = static_cast<int>(members_.size());
  int status = 0;
  if (threads == 1 || count <= 1 || is_forked_child.load(std::memory_order_relaxed)) {
    for (int index = 0; index < count && status == 0; ++index) {
      status = task(this, first + index, closure);
    }
    return status;
  }
  for (int member = 0; member < threads; ++member) {
    members_[member].next.store(first + int64_t{count} * member / threads,
                                std::memory_order_relaxed);
    members_[member].end = first + int64_t{count} * (member + 1) / threads;
  }
  // The team keeps its size even for few tasks, since resizing it ends and starts threads.
#pragma omp parallel num_threads(threads) reduction(| : status)
  status |= work(omp_get_thread_num(), task, closure);
  return status;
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

int32_t frit_report_index_fault(int32_t *fault_word) {
  std::atomic_ref(*fault_word).store(1, std::memory_order_relaxed);
  return 0;
}
}

}  // namespace frit::runtime::cpu
