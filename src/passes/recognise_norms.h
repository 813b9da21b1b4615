#pragma once

#include "ir/graph.h"

namespace frit {

// Replaces x / sqrt(mean(x^2) + epsilon), over any axes, by `rms_norm`; or by `layer_norm` of y,
// where x is y - mean(y).
Graph recognise_norms(const Graph &graph);

}  // namespace frit
