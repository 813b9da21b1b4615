#include "generators/arithmetic.h"

namespace frit {

// `data` has one axis more than the result, innermost, which `indices` choose along.
class Gather : public Halide::Generator<Gather> {
 public:
  Input<Func> data{"data"};
  Input<Func> indices{"indices"};
  Input<int> extent{"extent"};
  Output<Func> result{"result"};

  void generate() { result(_) = data(checked_index(indices(_), extent), _); }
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

    RDom step = owners == 0 ? RDom(0, count) : RDom(0, count, 0, owners.value());
    std::vector<Expr> from(axes.begin(), axes.end());
    from[axis] = step.x;
    std::vector<Expr> to = from;
    to[axis] = checked_index(indices(from), extent);
    if (owners != 0) {
      step.where(to[axis] % owners.value() == step.y);
    }
    const auto op = op_named(combine.value());
    result(to) = op ? frit::apply(*op, {result(to), updates(from)}) : updates(from);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Gather, gather)
HALIDE_REGISTER_GENERATOR(frit::Scatter, scatter)
