#pragma once

#include <Halide.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "generators/axes.h"
#include "kernel/family.h"

namespace frit {

// A Func that is one of the kernel's inputs, read at an address over the output's loops.
struct Load {
  Func func;
  Dim address;
};

// The algorithm of one kernel, as its schedule sees it, with what its family chose.
struct Group : Fusion {
  const KernelFamily *family = nullptr;
  Choice choice;
  Func output;
  // The Funcs that the anchor's generator named, producers first.
  std::map<std::string, std::vector<Func>> roles;
  std::vector<Load> loads;    // of a kernel with no anchor, or of the rows that several reduce
  std::vector<Group> stages;  // of a kernel that has them, each over one tile's band
  std::function<Expr(const Dim &)> size;  // of a Dim of the kernel's symbols

  template <typename Tiling>
  const Tiling &tiling() const {
    return std::any_cast<const Tiling &>(choice.tiling);
  }
  // The one Func of a role.
  Func func(const std::string &role) const;
  std::vector<Func> funcs(const std::string &role) const;
  // The output's loops from `first` outward.
  std::vector<Var> axes(size_t first = 0) const;
};

// Fuses loops, given innermost first, into one. Of no loops, it makes one of one iteration, after
// which Halide allows no reordering.
Var fuse_loops(Halide::Stage stage, const std::vector<Var> &loops);

// Tells Halide that each inner Func of attention's backward ops is needed for one strip at a time.
void bound_strips(const Group &group);

}  // namespace frit
