#pragma once

#include "planner/fusion/fusion.h"

namespace frit {

// A value that only views and maps read is stored as one of those views has it, where the writer's
// innermost loop stays dense. Attention writes its heads side by side this way. Failing that, a
// view may be added for a writer whose vectors run along another axis.
void choose_layouts(Graph &graph, Grouping &grouping);

}  // namespace frit
