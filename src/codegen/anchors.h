#pragma once

#include "codegen/composer.h"
#include "schedules/loops/group.h"

namespace frit {

// Binds the anchor's operands to its generator, with `order` among the parameters. `reads` are the
// loops over the operands, if not their own.
Func compose_anchor(Composer &composer, const Node &anchor, const Target &target,
                    const std::map<std::string, std::string> &order,
                    const std::optional<Loops> &reads = std::nullopt);

}  // namespace frit
