#pragma once

namespace frit::cpu {

struct SortTiling {
  int digit_bits = 0;  // of a radix sort; with 0, a bitonic network runs
};

}  // namespace frit::cpu
