#include "forks.h"

#include "objects.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>

#include "runtime/support/forks.h"

namespace frit::python {
namespace {

using Library = std::unique_ptr<void, int (*)(void *)>;

PyObject *torch_name = nullptr;
bool openmp_works = false;
thread_local bool openmp_works_in_child = false;

Library loaded_openmp() {
  return {dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

bool end_openmp_threads() {
  constexpr int soft = 1;  // omp_pause_soft
  const Library openmp = loaded_openmp();
  if (!openmp) {
    return true;
  }
  const auto pause = reinterpret_cast<int (*)(int)>(dlsym(openmp.get(), "omp_pause_resource_all"));
  return pause != nullptr && pause(soft) == 0;
}

// Python forks with the GIL held, so no other call starts meanwhile.
void before_fork() {
  while (threads_without_gil > 0) {
    usleep(50);
  }
  openmp_works_in_child = openmp_works && end_openmp_threads();
}

void in_child() {
  threads_without_gil = 0;
  openmp_works = openmp_works_in_child;
}

}  // namespace

void watch_forks() {
  torch_name = checked(PyUnicode_InternFromString("torch"));
  openmp_works = !runtime::is_forked_child() || !loaded_openmp();
  pthread_atfork(before_fork, nullptr, in_child);
}

bool shares_openmp_with_torch() {
  return openmp_works && PyDict_GetItem(PyImport_GetModuleDict(), torch_name) != nullptr;
}

}  // namespace frit::python
