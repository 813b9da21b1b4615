#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "schedules/cuda/tensor_core_template.h"
#include "schedules/group.h"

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
};

// The default schedule of a group, of which the target, the anchor and its operands are known.
Schedule choose_schedule(const Group &group);

// Whether a contraction is one matrix product a batch, as all are but grouped convolutions.
bool is_matrix_product(const Node &contraction);

// Which of a scan's or a scatter's loops must run in order.
int sequential_loop(const Group &group);

// How many elements of a matrix product's depth come from one tap: all of a matmul's.
Dim depth_run(const Group &group);

}  // namespace frit
