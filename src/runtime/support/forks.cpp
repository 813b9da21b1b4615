#include "runtime/support/forks.h"

#include <pthread.h>

#include <string>

#include "runtime/support/system_files.h"

namespace frit::runtime {
namespace {

// A child writes it while it has one thread.
uint32_t forks = 0;

[[gnu::constructor]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

}  // namespace

uint32_t fork_count() {
  return forks;
}

bool is_forked_child() {
  constexpr int flags_after_name = 7;
  constexpr int64_t forked_without_exec = 0x40;  // PF_FORKNOEXEC
  std::string status = read_system_file("/proc/self/stat");
  status.erase(0, status.rfind(')'));
  return forks > 0 || (number_at(status, flags_after_name) & forked_without_exec) != 0;
}

}  // namespace frit::runtime
