#include "schedules/schedule.h"

#include "generators/fold.h"
#include "schedules/backward.h"
#include "schedules/cpu/schedules.h"
#include "schedules/cuda/schedules.h"

namespace frit {
namespace {

// The kinds of loop nest. Each target has one schedule a kind.
enum class Nest : uint8_t {
  elements,
  rows,
  sequential,
  row_scatter,
  sorting,
  matrix_product,
  attention,
  attention_gradient
};

// A reduction is better run one result a lane when neighbouring results read neighbouring memory,
// or when there is too little to share out.
bool reduces_columns(Operand operand) {
  operand.address = operand.main_address;
  const int last = static_cast<int>(operand.shape.size()) - 1;
  return operand.shape[last].range().max < int64_t{2} * gathered_lanes ||
         (last > 0 && operand.step(last) != 1 && operand.step(last - 1) == 1);
}

Nest nest_of(const Group &group) {
  if (!group.anchor) {
    return Nest::elements;
  }
  const Node &anchor = *group.anchor;
  switch (class_of(anchor.op)) {
    case OpClass::reduction:
      return anchor.op == Op::pool || reduces_columns(group.operands[0]) ? Nest::elements
                                                                         : Nest::rows;
    case OpClass::row:
      return Nest::rows;
    case OpClass::sequential:
      if (scatters_rows(group)) {
        return Nest::row_scatter;
      }
      return anchor.op == Op::argsort ? Nest::sorting : Nest::sequential;
    case OpClass::contraction:
      return is_matrix_product(anchor) ? Nest::matrix_product : Nest::elements;
    default:
      return anchor.op == Op::attention ? Nest::attention : Nest::attention_gradient;
  }
}

}  // namespace

Schedule choose_schedule(const Group &group) {
  const bool is_cpu = group.target.backend == Backend::cpu;
  switch (nest_of(group)) {
    case Nest::elements:
      return is_cpu ? cpu::elements() : cuda::elements(group);
    case Nest::rows:
      return is_cpu ? cpu::rows(group) : cuda::rows(group);
    case Nest::sequential:
      return is_cpu ? cpu::sequential() : cuda::sequential();
    case Nest::row_scatter:
      return is_cpu ? cpu::row_scatter() : cuda::row_scatter(group);
    case Nest::attention_gradient:
      return is_cpu ? cpu::attention_gradient(group) : cuda::attention_gradient(group);
    case Nest::sorting:
      return is_cpu ? cpu::sorting() : cuda::sorting();
    case Nest::matrix_product:
      return is_cpu ? cpu::matrix_product(group) : cuda::matrix_product(group);
    default:
      return is_cpu ? cpu::attention(group) : cuda::attention(group);
  }
}

bool is_matrix_product(const Node &contraction) {
  return contraction.op == Op::matmul || contraction.integer("groups") == 1;
}

int sequential_loop(const Group &group) {
  const Node &anchor = group.anchor.value();
  return anchor.op == Op::scan ? 0 : anchor.rank() - 1 - static_cast<int>(anchor.integer("axis"));
}

Dim depth_run(const Group &group) {
  return group.operands[0].shape.back();
}

}  // namespace frit
