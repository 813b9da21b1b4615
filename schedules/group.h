#pragma once

#include <Halide.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/axes.h"
#include "ir/graph.h"
#include "ir/target.h"
#include "schedules/parameters.h"

namespace frit {

// Where the elements of an anchor's operand come from.
struct Operand {
  Shape shape;
  ElementType type = ElementType::f32;  // as stored, if it has an address
  // Over the axes of `shape`, if the operand is one buffer seen through views and casts.
  std::optional<Dim> address;
  // Of that buffer: which of the kernel's inputs it is, its size, whether it is sure to start on a
  // vector's boundary, and whether it is the same at every call, as weights are.
  size_t input = 0;
  Dim elements;
  bool is_aligned = false;
  bool is_fixed = false;
  // The address in the largest buffer that it reads, whatever it does with that.
  std::optional<Dim> main_address;

  // How far the address moves for one step along `axis`, if that is the same everywhere.
  std::optional<int64_t> step(int axis) const;
  // Whether each aligned run of `length` elements along `axis` is contiguous in memory.
  bool is_dense(int axis, int64_t length) const;
};

// The algorithm of one kernel, as a schedule sees it.
struct Group {
  Target target;
  Func output;
  Shape extents;  // of the output's loops, innermost first
  std::optional<Node> anchor;
  std::vector<Operand> operands;
  Shape window;  // of a convolution
  // The Funcs that the anchor's generator named, producers first.
  std::map<std::string, std::vector<Func>> roles;
  ScheduleParameters *parameters = nullptr;
  bool is_listed = false;  // as `planner/kernel.h` says

  // Declares a choice for records and the tuner to make, and returns it. The first candidate is the
  // default. Each must give right results, or else make the schedule throw.
  int parameter(const std::string &name, const std::vector<int> &candidates) const;
  // The one Func of a role.
  Func func(const std::string &role) const;
  std::vector<Func> funcs(const std::string &role) const;
  // The output's loops from `first` outward.
  std::vector<Var> axes(size_t first = 0) const;
};

// Fuses loops, given innermost first, into one. Of no loops, it makes one of one iteration, after
// which Halide allows no reordering.
Var fuse_loops(Halide::Stage stage, const std::vector<Var> &loops);

// `extent`, if it is always smaller than `limit`, and else `limit`. Never less than 1.
int at_most(const Dim &extent, int64_t limit);

}  // namespace frit
