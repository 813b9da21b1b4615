#include "generators/arithmetic.h"
#include "generators/fold.h"
#include "generators/thread_fold.h"

namespace frit {

// A row is cut into pieces, each scanned in order ("running"). Where `lanes` pieces make up a
// segment, each then gets the total of those before it ("before"): from its own subgroup by
// shuffles
// ("other"), and from the others through "gathered".
class Scan : public Halide::Generator<Scan> {
 public:
  GeneratorParam<std::string> combine{"combine", "add"};
  GeneratorParam<int> lanes{"lanes", 1};        // 1, or whole subgroups
  GeneratorParam<int> run{"run", 0};            // a piece's length; with 0, that of the row
  GeneratorParam<int> subgroup{"subgroup", 1};  // as `FoldOrder` has it
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    const Expr steps = run == 0 ? Expr(length) : Expr(run.value());
    // In order, every error of a sum stays in all that follow.
    const Func terms = accumulated(x, op(), 4 * steps);
    Func running("running");
    running(index, piece_, _) = terms(run == 0 ? index : element_of(index), _);
    const RDom step(1, steps - 1);
    running(step, piece_, _) = join(running(step - 1, piece_, _), running(step, piece_, _));

    Expr element = run == 0 ? running(index, 0, _) : running(index % run, index / run, _);
    if (lanes > 1) {
      element = join(totals_before(running)(index / run, _), element);
    }
    Func scanned("scanned");
    scanned(index, _) = Halide::cast(x.type(), element);
    result(_) = scanned(_);
  }

 private:
  Op op() const { return op_named(combine.value()).value(); }
  Expr join(const Expr &left, const Expr &right) const { return frit::apply(op(), {left, right}); }

  // What lies past the row's end repeats its last elements, and reaches no result.
  Expr element_of(const Expr &index) const {
    int unit = run.value() & -run.value();
    while (!Halide::Internal::can_prove(length % unit == 0)) {
      unit /= 2;
    }
    return within(piece_ * (run / unit) + index / unit, length / unit) * unit + index % unit;
  }

  Func totals_before(const Func &running) const {
    const Expr identity = identity_of(op(), running.type());
    const Expr lane = piece_ % lanes;
    // Of a growing group of lanes: its total, and that of those below this one.
    Expr total = running(run - 1, piece_, _);
    Expr below = identity;
    for (int size = 1; size < subgroup.value(); size *= 2) {
      Func other("other");
      other(piece_, _) = shuffled(total, size);
      below = join(select((lane & size) != 0, other(piece_, _), identity), below);
      total = join(total, other(piece_, _));
    }

    Func before("before");
    before(piece_, _) = below;
    if (lanes > subgroup.value()) {
      Func gathered("gathered");
      gathered(piece_, _) = total;
      const RDom earlier(0, lanes / subgroup.value() - 1);
      const Expr theirs = gathered(piece_ / lanes * lanes + earlier * subgroup.value(), _);
      before(piece_, _) =
          join(before(piece_, _), select(earlier < lane / subgroup.value(), theirs, identity));
    }
    return before;
  }

  Var piece_{"piece"};
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Scan, scan)
