#include "schedules/any/scatters.h"

namespace frit {

int sequential_loop(const Fusion &fusion) {
  const Node &scatter = fusion.anchor.value();
  return scatter.rank() - 1 - static_cast<int>(scatter.integer("axis"));
}

bool scatters_rows(const Fusion &fusion, int shortest) {
  const Node &anchor = fusion.anchor.value();
  if (anchor.text("combine") == "replace" || anchor.attributes.contains("unordered") ||
      sequential_loop(fusion) == 0 || fusion.extents[0].range().max < shortest) {
    return false;
  }
  const std::optional<Dim> &indices = fusion.operands[1].main_address;
  return indices && !indices->uses_axis(anchor.rank() - 1);
}

}  // namespace frit
