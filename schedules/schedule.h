#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schedules/group.h"

namespace frit {

// A hand-written tensor-core main loop, which the group's expressions are printed into.
struct TensorCoreTemplate {
  ElementType operands = ElementType::bf16;  // f32 stands for tf32
  // Of the tile that one block computes, and of its warps. For attention, rows are queries and
  // columns are the keys taken at a time.
  int rows = 0;
  int columns = 0;
  int warp_rows = 0;
  int warp_columns = 0;
  int depth = 0;
  int stages = 0;
};

// How a group is to be run.
struct Schedule {
  // Parameters of the anchor's generator that fix its order of summation.
  std::map<std::string, std::string> order;
  // One or the other.
  std::function<void(Group &)> apply;
  std::optional<TensorCoreTemplate> tensor_cores;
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
