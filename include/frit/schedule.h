#pragma once

// Replaces the loops of a kernel. docs/scheduling.md is the manual.

#include <Halide.h>

#include "frit/plugin.h"

// The body sees Halide's Func, Var and their kin by their bare names.
#define FRIT_SCHEDULE(name, group)                               \
  namespace {                                                    \
  struct frit_schedule_##name : frit::api::HalideNames {         \
    static void apply(group);                                    \
  };                                                             \
  }                                                              \
  FRIT_REGISTER("schedule", #name, &frit_schedule_##name::apply) \
  void frit_schedule_##name::apply(group)

namespace frit::api {

struct HalideNames {
  using Expr = Halide::Expr;
  using Func = Halide::Func;
  using MemoryType = Halide::MemoryType;
  using RVar = Halide::RVar;
  using TailStrategy = Halide::TailStrategy;
  using Var = Halide::Var;
};

// The algorithm of one kernel: its anchor, with all that was fused before and after it.
class Group {
 public:
  Backend backend() const;
  // How many floats a vector holds, on a CPU.
  int lanes() const;

  Halide::Func output() const;
  // The sum of a matmul or a convolution. It has the output's axes.
  Halide::Func accumulator() const;
  // A Func by the name that the anchor's generator gave it, or an input of a user's layer by its.
  // Where several share a name, `index` picks among them, producers first.
  Halide::Func func(const std::string &role, int index = 0) const;

  // The output's axes count from the innermost. The first two are also "n" and "m", and those of a
  // user's layer also have the names of its own Vars.
  int rank() const;
  Halide::Var axis(int index) const;
  Halide::Var axis(const std::string &name) const;

  // A choice that a records file or the tuner may make. The first candidate is the default.
  int parameter(const std::string &name, const std::vector<int> &candidates) const;
  // Lays out the "weight" of a matmul or a convolution, when the model loads, in panels of `width`
  // along `axis`: "n", or the depth, which is the accumulator's RVar.
  void pack(const std::string &role, const Halide::VarOrRVar &axis, int width);

  struct State;
  explicit Group(State &state) : state_(state) {}

 private:
  State &state_;
};

}  // namespace frit::api
