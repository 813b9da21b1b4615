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
  GeneratorParam<std::string> type{"type", "f32"};  // of the updates, which come as they are stored
  // If so, each run of equal indices is gone through from its start, apart from the others.
  GeneratorParam<bool> in_runs{"in_runs", false};
  Input<Func> indices{"indices"};
  Input<Func> updates{"updates"};
  Input<int> extent{"extent"};
  Input<int> count{"count"};
  Output<Func> result{"result"};

  void generate() {
    const std::vector<Var> axes = over({}, updates.dimensions());
    result(axes) = Halide::undef(updates.type());

    if (in_runs) {
      apply_runs(axes);
      return;
    }
    std::vector<Expr> from(axes.begin(), axes.end());
    const RDom in_turn(0, count);
    from[axis] = in_turn;
    std::vector<Expr> to = from;
    const Expr index = indices(from);
    to[axis] = checked_index(index, extent);
    // A bad index is clamped, and must not spoil that place of a cache.
    const Expr is_valid = to[axis] == index || to[axis] - extent == index;
    if (const auto op = op_named(combine.value())) {
      result(to) = select(is_valid, frit::apply(*op, {result(to), updates(from)}), result(to));
    } else {
      RDom(in_turn).where(is_valid);
      result(to) = updates(from);
    }
  }

 private:
  // A run is combined by itself ("run"), so that its place is written, and rounded, once.
  void apply_runs(const std::vector<Var> &axes) {
    const auto at = [&](const Expr &position) {
      std::vector<Expr> place(axes.begin(), axes.end());
      place[axis] = position;
      return place;
    };
    const auto starts_run = [&](const Expr &position) {
      return position == 0 || indices(at(Halide::max(position - 1, 0))) != indices(at(position));
    };
    const auto op = op_named(combine.value());
    const ElementType element = element_type_named(type.value()).value();
    const auto widened = [&](const Expr &bits) { return op ? from_memory(bits, element) : bits; };

    const Expr first = axes[axis];
    RDom step(1, count - 1);
    const std::vector<Expr> next = at(Halide::min(first + step, count - 1));
    const Expr is_in_run =
        starts_run(first) && step < count - first && indices(next) == indices(axes);
    step.where(Halide::Internal::Call::make(Halide::Bool(), intrinsic::goes_on, {is_in_run},
                                            Halide::Internal::Call::PureExtern));
    Func run("run");
    run(axes) = widened(updates(axes));
    run(axes) = op ? frit::apply(*op, {run(axes), widened(updates(next))}) : updates(next);

    RDom start(0, count);
    const Expr index = indices(at(start));
    const Expr target = checked_index(index, extent);
    start.where(target == index && starts_run(start));
    const Expr total = run(at(start));
    result(at(target)) =
        op ? to_memory(frit::apply(*op, {widened(result(at(target))), total}), element) : total;
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Gather, gather)
HALIDE_REGISTER_GENERATOR(frit::Scatter, scatter)
