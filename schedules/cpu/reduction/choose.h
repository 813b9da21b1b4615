#pragma once

namespace frit::cpu {

struct RowTiling {
  // If so, each of `lanes` takes a row of its own. Else they share one.
  bool is_across = false;
  int lanes = 1;
  int block = 0;  // of the rows that go through L1 together, if it is across
  // If not 0, the rows follow each other in memory, and so many elements of each are transposed at
  // a time.
  int turned = 0;
};

}  // namespace frit::cpu
