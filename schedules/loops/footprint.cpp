#include "schedules/loops/footprint.h"

#include <ranges>

namespace frit {

namespace ir = Halide::Internal;

Footprints::Footprints(const Func &output)
    : Footprints(output, std::vector<Expr>(output.dimensions(), 1)) {}

Footprints::Footprints(const Func &output, const std::vector<Expr> &block) {
  ir::Box &first = boxes_[output.name()];
  for (int axis = 0; axis < output.dimensions(); ++axis) {
    first.push_back({corner(axis), ir::simplify(corner(axis) + block[axis] - 1)});
  }
  const std::vector<Func> funcs = funcs_behind(output);
  for (const Func &func : funcs | std::views::reverse) {
    if (!is_read(func)) {
      continue;
    }
    // An update may read more of its own Func than was asked for, so the last stage goes first.
    const ir::Function function = func.function();
    for (const ir::Definition &update : function.updates() | std::views::reverse) {
      add_reads(function, update);
    }
    add_reads(function, function.definition());
  }
}

Expr Footprints::corner(int axis) {
  return ir::Variable::make(Halide::Int(32), "corner." + std::to_string(axis));
}

void Footprints::add_reads(const ir::Function &function, const ir::Definition &definition) {
  ir::Scope<ir::Interval> scope;
  for (int axis = 0; axis < function.dimensions(); ++axis) {
    scope.push(function.args()[axis], boxes_.at(function.name())[axis]);
  }
  for (const ir::ReductionVariable &step : definition.schedule().rvars()) {
    scope.push(step.var, {step.min, step.min + step.extent - 1});
  }
  std::vector<Expr> expressions = definition.values();
  expressions.insert(expressions.end(), definition.args().begin(), definition.args().end());
  expressions.push_back(definition.predicate());
  for (const Expr &expression : expressions) {
    for (const auto &[name, box] : ir::boxes_required(expression, scope)) {
      ir::Box &whole = boxes_[name];
      ir::merge_boxes(whole, box);
      for (ir::Interval &interval : whole.bounds) {
        interval.min = interval.has_lower_bound() ? ir::simplify(interval.min) : interval.min;
        interval.max = interval.has_upper_bound() ? ir::simplify(interval.max) : interval.max;
      }
    }
  }
}

std::optional<std::vector<int>> Footprints::spans(const Func &func) const {
  constexpr int64_t longest = 1 << 20;
  std::vector<int> spans;
  for (const ir::Interval &interval : box(func).bounds) {
    if (!interval.is_bounded()) {
      return std::nullopt;
    }
    const Expr bound = ir::find_constant_bound(ir::simplify(interval.max - interval.min + 1),
                                               ir::Direction::Upper);
    const auto span = bound.defined() ? ir::as_const_int(bound) : std::nullopt;
    if (!span || *span > longest) {
      return std::nullopt;
    }
    spans.push_back(static_cast<int>(std::max<int64_t>(*span, 1)));
  }
  return spans;
}

std::optional<int64_t> Footprints::volume(const Func &func) const {
  const auto extents = spans(func);
  int64_t volume = 1;
  for (const int span : extents.value_or(std::vector<int>())) {
    if (__builtin_mul_overflow(volume, span, &volume)) {
      return std::nullopt;
    }
  }
  return extents ? std::optional(volume) : std::nullopt;
}

std::vector<Func> funcs_behind(const Func &output) {
  const auto functions = ir::build_environment({output.function()});
  std::vector<Func> funcs;
  for (const std::string &name : ir::topological_order({output.function()}, functions)) {
    funcs.emplace_back(functions.at(name));
  }
  return funcs;
}

}  // namespace frit
