#pragma once

namespace frit::cuda {

struct SortTiling {
  int words = 0;           // of a block's network; with 0, sorted segments are merged
  int run = 2;             // the elements that a thread has at a time
  bool is_narrow = false;  // whether a word has 32 bits
};

}  // namespace frit::cuda
