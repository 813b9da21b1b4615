#include "harness/timeline.h"

#include <algorithm>

namespace frit::tools {

Timeline::Timeline(const Description::Entry &entry, std::span<const double> times) {
  const std::vector<Description::Collective> &all = entry.collectives;
  double link = 0;
  size_t waited = 0;
  for (size_t kernel = 0; kernel <= times.size(); ++kernel) {
    while (true) {
      if (collectives.size() < all.size() && all[collectives.size()].start <= kernel) {
        collectives.push_back(std::max(link, end));
        link = collectives.back() + all[collectives.size() - 1].microseconds;
      } else if (waited < collectives.size() && all[waited].wait <= kernel) {
        end = std::max(end, collectives[waited] + all[waited].microseconds);
        ++waited;
      } else {
        break;
      }
    }
    if (kernel < times.size()) {
      kernels.push_back(end);
      end += times[kernel];
    }
  }
}

}  // namespace frit::tools
