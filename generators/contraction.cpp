#include "generators/contraction.h"

#include "generators/arithmetic.h"

namespace frit {

Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth, const Summation &summation) {
  const Var column("column");
  const Var row("row");
  const Var k("k");
  Func left("left");
  left(k, row, _) = a(k, within(row, rows), _);
  Func right("right");
  right(column, k, _) = b(within(column, columns), k, _);

  const int length = summation.depth_block;
  const Var block("block");
  const RDom step(0, length == 0 ? depth : length);
  const Expr index = length == 0 ? Expr(step) : block * length + step;
  const std::vector<Var> axes = over(
      length == 0 ? std::vector{column, row} : std::vector{column, row, block}, a.dimensions() - 2);
  const Expr zero = identity_of(Op::add, a.type());
  Func sum("sum");
  sum(axes) = zero;
  Expr next = multiply_add(sum(axes), left(index, row, _), right(column, index, _));
  if (summation.marks_rows) {
    next = Halide::Internal::Call::make(next.type(), intrinsic::if_needed,
                                        {row < rows, next, sum(axes)},
                                        Halide::Internal::Call::PureExtern);
  }
  sum(axes) = next;

  Func product("product");
  if (length == 0) {
    product(axes) = settled(sum(axes));
    return product;
  }
  const RDom blocks(0, depth / length);
  product(over({column, row}, a.dimensions() - 2)) = zero;
  product(column, row, _) =
      frit::apply(Op::add, {product(column, row, _), settled(sum(column, row, blocks, _))});
  return product;
}

}  // namespace frit
