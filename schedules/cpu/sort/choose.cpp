#include "schedules/cpu/sort/choose.h"

#include <fmt/core.h>

#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::argsort)) {
    return not_for(fusion);
  }
  // Each pass of a radix sort goes through all the digits, however short the row is.
  const Dim &length = fusion.extents[0];
  if (always_at_most(length, 192) || fusion.is_users ||
      fusion.anchor.value().attributes.contains("segment")) {
    return Choice{"a bitonic network a row", roofline(fusion, 0.1), SortTiling{}};
  }
  const int bits = always_at_most(4096, length) ? 11 : 8;
  return Choice{fmt::format("a radix sort a row, {} bits a pass", bits), roofline(fusion, 0.1),
                SortTiling{bits}};
}

}  // namespace

const KernelFamily sort_family = {.name = "sort", .choose = choose};

}  // namespace frit::cpu
