#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "schedules/cuda/mma/tensor_core_template.h"
#include "schedules/loops/group.h"

namespace frit {

// How a group is to be run.
struct Schedule {
  // Parameters of the anchor's generator that fix its order of summation.
  std::map<std::string, std::string> order;
  // One or the other.
  std::function<void(Group &)> apply;
  std::vector<TensorCoreTemplate> tensor_cores;  // a call runs the first that suits it
  // Whether `apply` stores in registers Funcs that it computes for a whole block of threads.
  bool has_block_registers = false;
  int registers = 0;  // as `Grid` says
  // Of an algorithm that the family runs in place of its anchor's own. It takes the same inputs.
  std::string generator;
  // On a CPU, how many elements ahead of each dense access the kernel prefetches.
  int prefetch_distance = 0;
  static constexpr int next_task = -1;  // as far as that access moves with each task
};

// What builds the choice that the group's family made.
Schedule schedule_of(const Group &group);

#define FRIT_FAMILY(target, name)               \
  namespace target {                            \
  Schedule name##_schedule(const Group &group); \
  }
#include "schedules/families.def"
#undef FRIT_FAMILY

}  // namespace frit
