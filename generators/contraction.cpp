#include "generators/contraction.h"

#include <functional>

#include "generators/arithmetic.h"

namespace frit {
namespace {

Expr call(Halide::Type type, const std::string &name, const std::vector<Expr> &arguments) {
  return Halide::Internal::Call::make(type, name, arguments, Halide::Internal::Call::PureExtern);
}

// What an operand gives to step `k` of a sum.
Expr factor(const std::function<Expr(Expr)> &element, const Expr &k, const Summation &summation) {
  if (!summation.in_words) {
    return summation.is_wide ? Halide::cast<int32_t>(element(k)) : element(k);
  }
  const int count = summation.is_wide ? 4 : 2;
  std::vector<Expr> parts(count);
  for (int part = 0; part < count; ++part) {
    parts[part] = to_memory(element(count * k + part),
                            summation.is_wide ? ElementType::u8 : ElementType::bf16);
  }
  return call(Halide::UInt(32), intrinsic::word, parts);
}

}  // namespace

Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth, const Summation &summation) {
  const Var column("column");
  const Var row("row");
  const Var k("k");
  const bool in_words = summation.in_words;
  const Expr read_row = summation.clamps_rows ? within(row, rows) : row;
  Func left("left");
  left(k, row, _) =
      factor([&](const Expr &index) -> Expr { return a(index, read_row, _); }, k, summation);
  Func right("right");
  right(column, k, _) =
      factor([&](const Expr &index) -> Expr { return b(within(column, columns), index, _); }, k,
             summation);
  const Expr steps = in_words ? depth / (summation.is_wide ? 4 : 2) : depth;

  const int length = summation.depth_block;
  const Var block("block");
  const RDom step(0, length == 0 ? steps : length);
  const Expr index = length == 0 ? Expr(step) : block * length + step;
  const std::vector<Var> axes = over(
      length == 0 ? std::vector{column, row} : std::vector{column, row, block}, a.dimensions() - 2);
  const Halide::Type type = summation.is_wide ? Halide::Int(32) : a.type();
  const Expr zero = identity_of(Op::add, type);
  Func sum("sum");
  sum(axes) = zero;
  const std::vector<Expr> terms = {sum(axes), left(index, row, _), right(column, index, _)};
  Expr next = in_words ? call(type, intrinsic::dot_words, terms)
                       : multiply_add(terms[0], terms[1], terms[2]);
  if (summation.marks_rows) {
    next = call(next.type(), intrinsic::if_needed, {row < rows, next, sum(axes)});
  }
  sum(axes) = next;

  Func product("product");
  if (length == 0) {
    product(axes) = optimization_barrier(sum(axes));
    return product;
  }
  const RDom blocks(0, steps / length);
  product(over({column, row}, a.dimensions() - 2)) = zero;
  Expr part = sum(column, row, blocks, _);
  if (const auto &offsets = summation.block_offsets) {
    part = frit::apply(Op::add, {part, (*offsets)(within(column, columns), row, blocks)});
  }
  if (const auto &scales = summation.block_scales) {
    product(column, row) =
        multiply_add(product(column, row), part, (*scales)(within(column, columns), blocks));
    Func settled;
    settled(column, row) = optimization_barrier(product(column, row));
    return settled;
  }
  product(column, row, _) =
      frit::apply(Op::add, {product(column, row, _), optimization_barrier(part)});
  return product;
}

}  // namespace frit
