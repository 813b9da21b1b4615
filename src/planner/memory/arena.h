#pragma once

#include <cstddef>
#include <vector>

#include "ir/dim.h"

namespace frit {

// Memory that is needed from launch `first` to launch `last`, both included.
struct Lifetime {
  Dim bytes;
  size_t first = 0;
  size_t last = 0;
};

struct Arena {
  std::vector<Dim> offsets;   // one a lifetime
  std::vector<size_t> slots;  // likewise
  Dim bytes;
};

// Places the lifetimes so that no two that overlap in time overlap in memory, at any size.
//
// Largest first, each joins a slot that is free for its whole life. Slots lie end to end, each as
// large as its largest member, so an offset stays a short expression however the sizes compare.
Arena plan_arena(const std::vector<Lifetime> &lifetimes);

// `bytes`, rounded up to the alignment of buffers.
Dim aligned(const Dim &bytes);

}  // namespace frit
