#include "schedules/loops/group.h"

#include <algorithm>

#include "ir/error.h"

namespace frit {

Func Group::func(const std::string &role) const {
  const std::vector<Func> found = funcs(role);
  if (found.size() != 1) {
    fail("the group has {} Funcs in the role '{}', not one", found.size(), role);
  }
  return found[0];
}

std::vector<Func> Group::funcs(const std::string &role) const {
  return roles.contains(role) ? roles.at(role) : std::vector<Func>();
}

std::vector<Var> Group::axes(size_t first) const {
  const std::vector<Var> all = output.args();
  return {all.begin() + static_cast<ptrdiff_t>(std::min(first, all.size())), all.end()};
}

Var fuse_loops(Halide::Stage stage, const std::vector<Var> &loops) {
  if (loops.empty()) {
    const Var single;
    stage.split(Var::outermost(), Var::outermost(), single, 1);
    return single;
  }
  // A split by 1 gives each index a name. Left as remainders inside an expression, Halide may take
  // them for ranges, and size a tile's scratch for the whole tensor.
  for (const Var &loop : loops) {
    stage.split(loop, loop, Var(), 1, Halide::TailStrategy::GuardWithIf);
  }
  Var fused = loops[0];
  for (size_t index = 1; index < loops.size(); ++index) {
    const Var both;
    stage.fuse(fused, loops[index], both);
    fused = both;
  }
  return fused;
}

void bound_strips(const Group &group) {
  for (const char *role : {"dot", "gate_dot", "tile", "peak", "total", "block_sum", "merged"}) {
    for (Func func : group.funcs(role)) {
      // Only the batch's axes follow.
      func.bound_extent(func.args().rbegin()[std::ssize(group.extents) - 2], 1);
    }
  }
}

}  // namespace frit
