#pragma once

namespace frit::cpu {

struct RowTiling {
  // If so, each lane of a vector makes a result of its own. Else `lanes` share a row.
  bool is_across = false;
  int lanes = 1;
};

}  // namespace frit::cpu
