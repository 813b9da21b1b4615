#pragma once

#include "artifact/contents.h"
#include "ir/graph.h"

namespace frit {

// Takes out of the model each `copy` that has a `name`, which says that the source's checkpoints
// call its operand so. `load` needs them, and no pass does.
SourceNames take_source_names(Model &model);

}  // namespace frit
