#pragma once

#include "codegen/composer.h"
#include "schedules/group.h"

namespace frit {

// The anchor's operands, in the shapes that its generator takes them in.
std::vector<Operand> describe_operands(const Graph &kernel, const Node &anchor);

// Binds the anchor's operands to its generator, with `order` among the parameters.
Func compose_anchor(Composer &composer, const Node &anchor, const Target &target,
                    const std::map<std::string, std::string> &order);

}  // namespace frit
