#pragma once

#include <cstdint>
#include <optional>

#include "ir/dim.h"
#include "ir/target.h"

namespace frit {

// What the cost model knows of a machine. Only the ratios matter.
struct Device {
  double launch_microseconds = 0;
  double bytes_per_microsecond = 0;
  double additions_per_microsecond = 0;
  // A contraction evaluates each operand once for every block of this many rows or columns.
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  // Whether its schedule for rows can make a product on the way, each element by itself.
  bool has_products_in_rows = false;
  // If the target has a copy engine, the target. Its contractions are slower with a prologue.
  std::optional<Target> with_copy_engine;
};

Device device_of(const Target &target);

// The value of an extent at the size that plans are made for: each symbol as near to 64 as it goes.
double nominal(const Dim &extent);

}  // namespace frit
