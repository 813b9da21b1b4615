#include "codegen/user/schedule.h"

#include <fmt/format.h>

#include <regex>

#include "codegen/user/cuda_blocks.h"
#include "codegen/user/halide_errors.h"
#include "codegen/user/instance.h"
#include "ir/error.h"
#include "plugins/registry.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

std::string packing;

// The output is the caller's memory, and may lie over an input. So no element past its end may be
// written, and none twice, whichever tail the schedule asked for.
void guard_tails(ir::Definition definition) {
  for (ir::Split &split : definition.schedule().splits()) {
    if (split.split_type == ir::Split::SplitVar) {
      split.tail = Halide::TailStrategy::GuardWithIf;
    }
  }
  for (const ir::Specialization &special : definition.specializations()) {
    guard_tails(special.definition);
  }
}

void guard_output(const Group &group) {
  ir::Function output = group.output.function();
  guard_tails(output.definition());
  for (const ir::Definition &update : output.updates()) {
    guard_tails(update);
  }
  for (const ir::Bound &bound : output.schedule().bounds()) {
    const auto axis = std::ranges::find(output.args(), bound.var) - output.args().begin();
    const auto extent = group.extents.at(axis).constant();
    if (!extent || bound.modulus.defined() ||
        (bound.min.defined() && !ir::is_const(bound.min, 0)) || !bound.extent.defined() ||
        !ir::is_const(bound.extent, *extent)) {
      fail("bound: the output's '{}' runs from 0 to {}, which no schedule can change", bound.var,
           group.extents.at(axis).text());
    }
  }
}

// These need Halide's own runtime, which an artifact does not have.
void refuse_runtime_directives(const Func &func) {
  const ir::Function function = func.function();
  const bool traces = function.is_tracing_loads() || function.is_tracing_stores() ||
                      function.is_tracing_realizations();
  for (const auto &[directive, is_used] :
       {std::pair<const char *, bool>("async", function.schedule().async()),
        {"memoize", function.schedule().memoized()},
        {"trace", traces}}) {
    if (is_used) {
      fail("{}: on '{}' it needs Halide's runtime, and an artifact has none", directive,
           role_of(func));
    }
  }
}

void refuse_foreign_loops(const Func &func, Backend backend) {
  std::vector<ir::Definition> stages = func.function().updates();
  stages.push_back(func.function().definition());
  for (const ir::Definition &stage : stages) {
    for (const ir::Dim &loop : stage.schedule().dims()) {
      if (backend == Backend::cpu && ir::is_gpu(loop.for_type)) {
        fail("gpu_blocks or gpu_threads: '{}' is scheduled for a CPU", role_of(func));
      }
      if (backend == Backend::cuda && loop.for_type == ir::ForType::Parallel) {
        fail("parallel: '{}' is scheduled for CUDA, which takes gpu_blocks and gpu_threads",
             role_of(func));
      }
    }
  }
}

}  // namespace

namespace api {

struct Group::State {
  frit::Group &group;
};

Backend Group::backend() const {
  return state_.group.target.backend == frit::Backend::cpu ? cpu : cuda;
}

int Group::lanes() const {
  return vector_lanes(state_.group.target);
}

Func Group::output() const {
  return state_.group.output;
}

Func Group::accumulator() const {
  const std::optional<Node> &anchor = state_.group.anchor;
  if (!anchor || class_of(anchor->op) != OpClass::contraction) {
    fail("accumulator: only a matmul or a convolution has one");
  }
  return func("sum");
}

Func Group::func(const std::string &role, int index) const {
  const std::vector<Func> funcs = state_.group.funcs(role);
  if (index >= 0 && index < std::ssize(funcs)) {
    return funcs[index];
  }
  static const std::regex generated(R"(f\d+|result)");
  std::vector<std::string> names;
  for (const auto &[name, holders] : state_.group.roles) {
    if (!std::regex_match(name, generated)) {
      names.push_back(holders.size() > 1 ? fmt::format("{} ({})", name, holders.size()) : name);
    }
  }
  fail("func: the group has no '{}'{}; it has {}", role, index == 0 ? "" : " of that index",
       names.empty() ? "only its output" : fmt::format("{}", fmt::join(names, ", ")));
}

int Group::rank() const {
  return state_.group.output.dimensions();
}

Var Group::axis(int index) const {
  if (index < 0 || index >= rank()) {
    fail("axis: the group's output has {} axes, and so no axis {}", rank(), index);
  }
  return output().args()[index];
}

Var Group::axis(const std::string &name) const {
  for (const Var &own : output().args()) {
    if (own.name() == name) {
      return own;
    }
  }
  if (name != "n" && name != "m") {
    fail(
        "axis: the group has no axis '{}'; use \"n\", \"m\", a number, or the name of a Var of "
        "the layer's output",
        name);
  }
  return axis(name == "n" ? 0 : 1);
}

int Group::parameter(const std::string &name, const std::vector<int> &candidates) const {
  return state_.group.parameter(name, candidates);
}

void Group::pack(const std::string &role, const Halide::VarOrRVar &axis, int width) {
  constexpr int widest = 1 << 16;
  const std::optional<Node> &anchor = state_.group.anchor;
  if (role != "weight" || !anchor || class_of(anchor->op) != OpClass::contraction) {
    fail("pack: there is no '{}' to pack; a matmul or a convolution has a \"weight\"", role);
  }
  if ((!axis.is_rvar && axis.name() != this->axis(0).name()) || width < 1 || width > widest) {
    fail("pack: a panel runs along \"n\" or the depth, and is 1 to {} wide", widest);
  }
  packing = fmt::format("{} {}", axis.is_rvar ? "k" : "n", width);
}

}  // namespace api

Schedule user_schedule(std::function<void(api::Group &)> function, const Schedule &usual) {
  Schedule schedule{.generator = usual.generator};
  // A fold's partial results are part of its algorithm, and a user can schedule them too.
  if (const auto lanes = usual.order.find("lanes"); lanes != usual.order.end()) {
    schedule.order.insert(*lanes);
  }
  schedule.apply = [function = std::move(function)](Group &group) {
    api::Group::State state{group};
    api::Group handle(state);
    name_directives_in_errors();
    function(handle);
    guard_output(group);
    for (const Func &func : funcs_behind(group.output)) {
      refuse_runtime_directives(func);
      refuse_foreign_loops(func, group.target.backend);
    }
    if (group.target.backend == Backend::cuda) {
      fit_to_cuda_blocks(group.output);
    }
  };
  return schedule;
}

Schedule named_schedule(const std::string &name, const Schedule &usual) {
  return user_schedule(reinterpret_cast<void (*)(api::Group &)>(registered("schedule", name)),
                       usual);
}

std::vector<Var> familiar_axes(const Group &group) {
  if (group.anchor && is_user_layer(group.anchor->op)) {
    return group.output.args();
  }
  std::vector<Var> axes(group.extents.size());
  if (group.anchor && class_of(group.anchor->op) == OpClass::contraction) {
    std::ranges::copy_n(group.func("sum").args().begin(), std::ssize(axes), axes.begin());
  }
  return axes;
}

const std::string &requested_packing() {
  return packing;
}

}  // namespace frit
