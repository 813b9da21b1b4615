#pragma once

#include <optional>

#include "ir/target.h"

// What the planner and the schedules must agree on about a GPU's tensor cores.

namespace frit {

// What they would take operands of this type as, if they may be used; f32 stands for tf32.
std::optional<ElementType> tensor_core_operands(ElementType type, const Target &target);

// A product of at most this many rows streams its weights past them. They must fit in shared memory
// as runs of 16 bytes, and leave room for other blocks.
int64_t most_streamed_rows(int64_t depth);

// Whether they can be fed by the copy engine, which takes no prologue.
bool is_hopper(const Target &target);

}  // namespace frit
