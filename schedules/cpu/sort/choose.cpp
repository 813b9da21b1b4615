#include "schedules/cpu/sort/choose.h"

#include <fmt/core.h>

#include "schedules/cpu/row_blocks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// Words of 64 bits fill half as many lanes, and only AVX-512 orders two in one instruction.
std::optional<Choice> across_rows(const Fusion &fusion) {
  const Operand &keys = fusion.operands[0];
  const int lanes = vector_lanes(fusion.target) / 2;
  if (fusion.is_users || fusion.target.as_cpp || fusion.extents.size() < 2 ||
      bytes_of(keys.type) == 8 || fusion.anchor.value().attributes.contains("segment") ||
      !always_at_most(fusion.extents[0], lanes < 8 ? 256 : 1024)) {
    return std::nullopt;
  }
  const Loops loops = keys.main_address ? merged_rows(fusion, fusion.loops) : fusion.loops;
  if (nominal(loops.extents.rbegin()[1]) < 2 * lanes) {
    return std::nullopt;
  }
  return Choice{fmt::format("a bitonic network, a row a lane, {} at a time", lanes),
                roofline(fusion, 0.2), SortTiling{.lanes = lanes}, loops,
                in_whole_blocks(loops, lanes)};
}

Answer choose(const Fusion &fusion) {
  if (fusion.has(Op::cumcount)) {
    return Choice{"a row's elements in turn", roofline(fusion, 0.1)};
  }
  if (!fusion.has(Op::argsort)) {
    return not_for(fusion);
  }
  if (const auto choice = across_rows(fusion)) {
    return *choice;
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
