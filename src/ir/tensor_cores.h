#pragma once

#include <optional>

#include "ir/target.h"

// What the planner and the schedules must agree on about a GPU's tensor cores.

namespace frit {

// What they would take operands of this type as, if they may be used; f32 stands for tf32.
std::optional<ElementType> tensor_core_operands(ElementType type, const Target &target);

// Whether they can be fed by the copy engine, which takes no prologue.
bool is_hopper(const Target &target);

}  // namespace frit
