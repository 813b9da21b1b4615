#include "runtime/support/cores.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "runtime/support/system_files.h"

namespace frit::runtime {
namespace {

// Rounded up. A group without a quota has "max" or -1 for it.
int64_t cores_of_group(const std::string &folder, bool is_unified) {
  const auto read = [&](const char *name) { return read_system_file((folder + name).c_str()); };
  const std::string limit = read(is_unified ? "/cpu.max" : "/cpu.cfs_quota_us");
  const int64_t quota = number_at(limit, 0);
  if (quota <= 0) {
    return INT64_MAX;
  }
  const int64_t period =
      is_unified ? number_at(limit, 1) : number_at(read("/cpu.cfs_period_us"), 0);
  return period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

// Each group above limits it too. A container may see its own group alone, mounted as the root.
int64_t cores_of_hierarchy(std::string group, bool is_unified) {
  const std::string root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  int64_t cores = cores_of_group(root, is_unified);
  for (; group.starts_with('/') && group != "/"; group.resize(group.rfind('/'))) {
    cores = std::min(cores, cores_of_group(root + group, is_unified));
  }
  return cores;
}

}  // namespace

cpu_set_t affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
    std::memset(&mask, 0xFF, sizeof mask);
  }
  return mask;
}

int available_cores() {
  const cpu_set_t mask = affinity_mask();
  int64_t cores = CPU_COUNT(&mask);
  // A line is "ID:CONTROLLERS:GROUP". That of version 2 names no controller.
  const std::string lines = read_system_file("/proc/self/cgroup");
  for (size_t start = 0, end = 0; (end = lines.find('\n', start)) != std::string::npos;
       start = end + 1) {
    const std::string line = lines.substr(start, end - start);
    const size_t first = line.find(':') + 1;
    const size_t last = line.find(':', first);
    const std::string controllers = ',' + line.substr(first, last - first) + ',';
    if (last == first || controllers.find(",cpu,") != std::string::npos) {
      cores = std::min(cores, cores_of_hierarchy(line.substr(last + 1), last == first));
    }
  }
  return static_cast<int>(cores);
}

}  // namespace frit::runtime
