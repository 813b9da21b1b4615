#pragma once

#include <cstdint>

namespace frit::cpu {

struct ScanTiling {
  enum class Kind : uint8_t {
    in_order,    // an element at a time
    in_vectors,  // each vector of a row by itself, and then their totals in order
    across,      // a row a lane
  };

  Kind kind = Kind::in_order;
  int lanes = 1;
  int block = 1;  // how many rows go side by side
};

}  // namespace frit::cpu
