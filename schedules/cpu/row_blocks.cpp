#include "schedules/cpu/row_blocks.h"

#include "kernel/element_loops.h"

namespace frit::cpu {

Loops merged_rows(const Fusion &fusion, const Loops &loops) {
  const Operand &operand = fusion.operands[0];
  Indices first = axes_of(operand.shape);
  first.back() = 0;
  return all_merged(*fusion.kernel, loops, first.size() - 1,
                    {operand.main_address.value().substitute(first)});
}

Loops in_whole_blocks(const Loops &loops, int block) {
  const size_t across = loops.extents.size() - 2;
  const Dim &rows = loops.extents[across];
  Shape whole = loops.extents;
  whole[across] = ceil_divide(rows, block) * block;
  Indices axes = axes_of(whole);
  axes[across] = min(axes[across], rows - 1);
  return {whole, substitute(loops.indices, axes)};
}

}  // namespace frit::cpu
