#include "schedules/any/scatters.h"

namespace frit {

int sequential_loop(const Fusion &fusion) {
  const Node &scatter = fusion.anchor.value();
  return scatter.rank() - 1 - static_cast<int>(scatter.integer("axis"));
}

}  // namespace frit
