#include "generators/arithmetic.h"
#include "generators/fold.h"

namespace frit {

// Scans each group of `width` elements in log2(width) rounds ("round"), which run in vectors. Only
// the groups' totals are joined in order ("before").
class VectorScan : public Halide::Generator<VectorScan> {
 public:
  GeneratorParam<std::string> combine{"combine", "add"};
  GeneratorParam<int> width{"width", 8};
  GeneratorParam<int> run{"run", 0};  // as in the plain scan
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Op op = op_named(combine.value()).value();
    const Var index("index");
    const Var lane("lane");
    const Var group("group");
    const Var piece("piece");
    const Expr steps = run == 0 ? Expr(length) : Expr(run.value());
    const Func terms = accumulated(x, op, 4 * steps);
    const Expr identity = identity_of(op, terms.type());

    Func scanned("round");
    scanned(lane, group, piece, _) = terms(within(piece * run + group * width + lane, length), _);
    for (int reach = 1; reach < width; reach *= 2) {
      const Expr own = scanned(lane, group, piece, _);
      const Expr earlier = scanned((lane + width - reach) % width, group, piece, _);
      Func next("round");
      next(lane, group, piece, _) = select(lane < reach, own, frit::apply(op, {earlier, own}));
      scanned = next;
    }
    Func before("before");
    before(over({group, piece}, x.dimensions() - 1)) = identity;
    const RDom step(1, (steps - 1) / width);
    before(step, piece, _) =
        frit::apply(op, {before(step - 1, piece, _), scanned(width - 1, step - 1, piece, _)});

    const Expr place = run == 0 ? index : index % run;
    const Expr part = run == 0 ? Expr(0) : index / run;
    Func joined;
    joined(index, _) =
        Halide::cast(x.type(), frit::apply(op, {before(place / width, part, _),
                                                scanned(place % width, place / width, part, _)}));
    result(_) = joined(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::VectorScan, vector_scan)
