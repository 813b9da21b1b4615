#pragma once

namespace frit::cuda {

struct ScatterTiling {
  // If not 0, a thread owns a column of one row in this many, and applies in order the updates that
  // fall in those.
  int owners = 0;
};

}  // namespace frit::cuda
