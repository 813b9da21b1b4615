#include "planner/device.h"

#include <algorithm>

#include "ir/tensor_cores.h"

namespace frit {

Device device_of(const Target &target) {
  if (target.backend == Backend::cuda) {
    return {.launch_microseconds = 2,
            .bytes_per_microsecond = 4e6,
            .additions_per_microsecond = 2e7,
            .block_rows = 64,
            .block_columns = 64,
            .has_products_in_rows = target.precision == Precision::f32,
            .with_copy_engine = is_hopper(target) ? std::optional(target) : std::nullopt};
  }
  return {.launch_microseconds = 1,
          .bytes_per_microsecond = 4e4,
          .additions_per_microsecond = 6e4,
          .block_rows = 16,
          .block_columns = 64};
}

double nominal(const Dim &extent) {
  SymbolValues symbols;
  extent.for_each_atom([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol) {
      symbols[atom.name] = std::clamp<int64_t>(64, atom.range.min, atom.range.max);
    }
  });
  return static_cast<double>(extent.evaluate(symbols));
}

}  // namespace frit
