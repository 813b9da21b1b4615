#include "planner/memory/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "kernel/machine.h"
#include "planner/plan.h"

namespace frit {
namespace {

class Slot {
 public:
  bool is_free_for(const Lifetime &lifetime) const {
    const auto next = first_by_last_.lower_bound(lifetime.first);
    return next == first_by_last_.end() || next->second > lifetime.last;
  }

  void add(const Lifetime &lifetime) {
    first_by_last_.emplace(lifetime.last, lifetime.first);
    largest_ = max(largest_, lifetime.bytes);
  }

  Dim bytes() const { return aligned(largest_); }

 private:
  std::map<size_t, size_t> first_by_last_;
  Dim largest_;
};

// The first slot that is free, or else their count. Of very many, only the oldest and the newest
// are tried, which keeps the time linear.
size_t find_slot(const std::vector<Slot> &slots, const Lifetime &lifetime) {
  constexpr size_t tried_at_each_end = 1024;
  size_t slot = 0;
  while (slot < slots.size() && !slots[slot].is_free_for(lifetime)) {
    if (++slot == tried_at_each_end) {
      slot = std::max(slot, slots.size() - tried_at_each_end);
    }
  }
  return slot;
}

}  // namespace

Arena plan_arena(const std::vector<Lifetime> &lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](size_t index) { return std::pair(-nominal(lifetimes[index].bytes), index); });

  std::vector<Slot> slots;
  std::vector<size_t> slot_of(lifetimes.size());
  for (const size_t index : order) {
    const size_t slot = slot_of[index] = find_slot(slots, lifetimes[index]);
    (slot == slots.size() ? slots.emplace_back() : slots[slot]).add(lifetimes[index]);
  }

  Arena arena{.slots = slot_of};
  std::vector<Dim> starts;
  for (const Slot &slot : slots) {
    starts.push_back(arena.bytes);
    arena.bytes = arena.bytes + slot.bytes();
  }
  for (const size_t slot : slot_of) {
    arena.offsets.push_back(starts[slot]);
  }
  return arena;
}

Dim aligned(const Dim &bytes) {
  return ceil_divide(bytes, buffer_alignment) * buffer_alignment;
}

}  // namespace frit
