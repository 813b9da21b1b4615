#include "generators/contraction.h"
#include "generators/fold.h"
#include "generators/strict.h"

namespace frit {

class Matmul : public Halide::Generator<Matmul> {
 public:
  GeneratorParam<int> depth_block{"depth_block", 0};
  GeneratorParam<bool> marks_rows{"marks_rows", false};
  GeneratorParam<bool> in_pairs{"in_pairs", false};
  GeneratorParam<bool> clamps_rows{"clamps_rows", true};
  GeneratorParam<bool> wide{"wide", false};
  GeneratorParam<double> epsilon{"epsilon", -1};  // unless negative, of an RMS norm of the rows
  Input<Func> a{"a"};
  Input<Func> b{"b"};
  Input<int> rows{"rows"};
  Input<int> columns{"columns"};  // that `b` can be read at, which packing may have rounded up
  Input<int> depth{"depth"};
  Output<Func> result{"result"};

  void generate() {
    const Func product = contract(a, b, rows, columns, depth,
                                  {depth_block, marks_rows, in_pairs, clamps_rows, wide});
    result(_) = (epsilon < 0 ? product : normed(product))(_);
  }

 private:
  Func normed(const Func &product) const {
    const Var column("column");
    const Var row("row");
    Func squares("squares");
    const Expr element = a(column, within(row, rows), _);
    squares(column, row, _) = strict::multiply(element, element);
    const Expr total = fold(squares, Op::add, depth, 1)(row, _);
    const Expr mean = strict::divide(total, Halide::cast(total.type(), depth));
    Func share("share");
    share(row, _) =
        strict::divide(like(mean, 1), Halide::sqrt(strict::add(mean, like(mean, epsilon))));
    Func result("normed");
    result(column, row, _) = strict::multiply(product(column, row, _), share(row, _));
    return result;
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Matmul, matmul)
