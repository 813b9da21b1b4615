#include "generators/contraction.h"

#include "generators/arithmetic.h"

namespace frit {

Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth) {
  const Var column("column");
  const Var row("row");
  const Var k("k");
  Func left("left");
  left(k, row, _) = a(k, within(row, rows), _);
  Func right("right");
  right(column, k, _) = b(within(column, columns), k, _);

  const RDom step(0, depth);
  Func sum("sum");
  sum(over({column, row}, a.dimensions() - 2)) = identity_of(Op::add, a.type());
  sum(column, row, _) =
      multiply_add(sum(column, row, _), left(step, row, _), right(column, step, _));

  Func product("product");
  product(column, row, _) = settled(sum(column, row, _));
  return product;
}

}  // namespace frit
