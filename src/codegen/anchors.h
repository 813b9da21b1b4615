#pragma once

#include "codegen/composer.h"
#include "schedules/schedule.h"

namespace frit {

// Binds the anchor's operands to its generator, as the choice and its schedule ask. With `rows`, a
// contraction reads no row of its left operand from that one on.
Func compose_anchor(Composer &composer, const Node &anchor, const Choice &choice = {},
                    const Schedule &schedule = {}, const Expr &rows = {});

}  // namespace frit
