#pragma once

#include <string>
#include <vector>

#include "explain/flow.h"

// The page's drawings, as inline SVG.

namespace frit::tools {

// What the page knows of one entry.
struct EntryView {
  const Description::Entry &entry;
  Flow flow;
  std::vector<Run> runs;
  std::vector<double> microseconds;  // of each launch, or empty if none were measured

  // The id of the element that tells of a launch.
  std::string id_of(size_t launch) const;
};

// A row for each launch that is not folded away, with arcs from the launches that it reads.
std::string draw_kernels(const EntryView &view);

// A box for each value: along it the launches that it lives through, and up it its bytes.
std::string draw_arena(const EntryView &view);

}  // namespace frit::tools
