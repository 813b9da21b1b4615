#include "generators/arithmetic.h"

namespace frit {

// `data` has one axis more than the result, innermost, which `indices` choose along.
class Gather : public Halide::Generator<Gather> {
 public:
  Input<Func> data{"data"};
  Input<Func> indices{"indices"};
  Input<int> extent{"extent"};
  Input<bool> is_empty{"is_empty"};
  Output<Func> result{"result"};

  void generate() {
    const Expr index = select(is_empty, 0, indices(_));
    result(_) = data(checked_index(index, select(is_empty, 1, extent)), _);
  }
};

// Updates a result that holds the data already.
class Scatter : public Halide::Generator<Scatter> {
 public:
  GeneratorParam<int> axis{"axis", 0};
  GeneratorParam<std::string> combine{"combine", "replace"};
  // If not 0, the updates are gone through this many times, each for a share of the places.
  GeneratorParam<int> owners{"owners", 0};
  Input<Func> indices{"indices"};
  Input<Func> updates{"updates"};
  Input<int> extent{"extent"};
  Input<int> count{"count"};
  Output<Func> result{"result"};

  void generate() {
    const std::vector<Var> axes = over({}, updates.dimensions());
    result(axes) = Halide::undef(updates.type());

    std::vector<Expr> from(axes.begin(), axes.end());
    from[axis] = owners == 0 ? RDom(0, count).x : owned_step(from);
    std::vector<Expr> to = from;
    to[axis] = checked_index(indices(from), extent);
    const auto op = op_named(combine.value());
    result(to) = op ? frit::apply(*op, {result(to), updates(from)}) : updates(from);
  }

 private:
  // An owner looks at a run of indices at once, as most runs have none of its own.
  Expr owned_step(std::vector<Expr> place) {
    constexpr int run = 16;
    RDom step(0, run, 0, (count + run - 1) / run, 0, owners.value());
    const auto is_own = [&](const Expr &within) {
      place[axis] = min(step.y * run + within, count - 1);
      const Expr index = Halide::cast<int>(indices(place));
      return select(index < 0, index + extent, index) % owners.value() == step.z;
    };
    Expr has_own = is_own(0);
    for (int within = 1; within < run; ++within) {
      has_own = has_own | is_own(within);
    }
    step.where(has_own);
    step.where(step.y * run + step.x < count && is_own(step.x));
    return min(step.y * run + step.x, count - 1);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Gather, gather)
HALIDE_REGISTER_GENERATOR(frit::Scatter, scatter)
