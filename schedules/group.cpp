#include "schedules/group.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/index_map.h"

namespace frit {

std::optional<int64_t> Operand::step(int axis) const {
  if (!address) {
    return std::nullopt;
  }
  Indices next = axes_of(shape);
  next.at(axis) = next.at(axis) + 1;
  return (address->substitute(next) - *address).constant();
}

bool Operand::is_dense(int axis, int64_t length) const {
  if (!address) {
    return false;
  }
  Indices first = axes_of(shape);
  first.at(axis) = Dim::axis(axis, ceil_divide(shape[axis], length)) * length;
  Indices inside = first;
  const Dim offset = Dim::axis(static_cast<int>(shape.size()), min(shape[axis], length));
  inside[axis] = inside[axis] + offset;
  return address->substitute(inside) - address->substitute(first) == offset;
}

int Group::parameter(const std::string &name, const std::vector<int> &candidates) const {
  return parameters->declare(name, candidates);
}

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

int at_most(const Dim &extent, int64_t limit) {
  return static_cast<int>(std::max<int64_t>(std::min(extent.range().max, limit), 1));
}

}  // namespace frit
