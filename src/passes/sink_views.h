#pragma once

#include "ir/graph.h"

namespace frit {

// Turns map(view(x), y) into view(map(x, inverse view(y))), where x is an anchor's result or a
// chain of maps from one, and the view reads each element of x once. Maps then have their anchor's
// shape, which lets them be its epilogue, and the transposes between anchors meet and cancel.
// A transpose that all the parts of a concat have moves past it too, as does that of a gather's
// data, or of the views that a resize blends. But where an enlarged image must end up row-major, as
// a segmentation's does, it is transposed first, while it is small.
Graph sink_views(const Graph &graph);

}  // namespace frit
