#pragma once

#include "kernel/fusion.h"

namespace frit {

// Which of a scatter's loops, counted from the innermost, must run in order.
int sequential_loop(const Fusion &fusion);

// Whether it combines whole runs of its innermost axis at a time, as that of an embedding's
// gradient does.
bool scatters_rows(const Fusion &fusion, int shortest = 16);

// Columns are shared out along the last axis alone. So where a scatter combines whole slices of
// several axes, this makes them rows.
std::optional<Value> slices_as_rows(Graph &graph, Node scatter);

}  // namespace frit
