#pragma once

// Adds a layer, written as a Halide generator. docs/layers.md is the manual.

#include <functional>
#include <map>

#include "frit/schedule.h"

#define FRIT_LAYER(type, name) FRIT_REGISTER("layer", name, &frit::api::detail::make_layer<type>)

namespace frit::api {

// Halide's own erf expands at once, to a polynomial that is wrong for the infinities.
Halide::Expr erf(const Halide::Expr &x);
Halide::Expr sigmoid(const Halide::Expr &x);
Halide::Expr gelu(const Halide::Expr &x);

namespace detail {

// One use of a layer, as the compiler sees it.
struct LayerParts {
  std::shared_ptr<Halide::Internal::AbstractGenerator> generator;
  std::function<Shapes(const Shapes &)> shapes;
  std::function<void(Group &)> cpu_schedule;
  std::function<void(Group &)> cuda_schedule;
};

Halide::Expr extent_of(const Halide::Func &input, int axis);

template <typename Type>
void make_layer(const Halide::GeneratorContext &context, LayerParts &parts) {
  const std::shared_ptr<Type> layer = Type::create(context, "layer", "layer");
  parts.generator = layer;
  parts.shapes = [layer](const Shapes &inputs) -> Shapes { return layer->shapes(inputs); };
  if constexpr (requires(Group &group) { layer->cpu_schedule(group); }) {
    parts.cpu_schedule = [layer](Group &group) { layer->cpu_schedule(group); };
  }
  if constexpr (requires(Group &group) { layer->cuda_schedule(group); }) {
    parts.cuda_schedule = [layer](Group &group) { layer->cuda_schedule(group); };
  }
}

}  // namespace detail

// A layer derives from this, and has:
//
//   Input<Func> and Output<Func> members, in the order of its inputs and outputs
//   Shapes shapes(const Shapes &inputs)   the outputs' shapes; it throws to refuse the inputs
//   void generate()                       the algorithm, with no scheduling call
//   void cpu_schedule(Group &)            if it wants; and cuda_schedule likewise
template <typename Derived>
class Layer : public Halide::Generator<Derived> {
 protected:
  static constexpr Halide::ImplicitVar<> _ = {};

  // Of an input's axis, counted from the innermost, as a Func's arguments are.
  static Halide::Expr extent(const Halide::Func &input, int axis) {
    return detail::extent_of(input, axis);
  }

  // As a member, it hides Halide's.
  static Halide::Expr erf(const Halide::Expr &x) { return api::erf(x); }
};

}  // namespace frit::api
