#pragma once

namespace frit::cpu {

struct SortTiling {
  int digit_bits = 0;  // of a radix sort; with 0, a bitonic network runs
  int lanes = 1;       // the rows that go through a network together
};

}  // namespace frit::cpu
