#include "generators/contraction.h"
#include "generators/fold.h"
#include "generators/strict.h"
#include "ir/codes.h"

namespace frit {

template <typename Layer>
class MatmulLayer : public Halide::Generator<Layer> {
 public:
  Halide::GeneratorParam<int> depth_block{"depth_block", 0};
  Halide::GeneratorParam<bool> marks_rows{"marks_rows", false};
  Halide::GeneratorParam<bool> in_words{"in_words", false};
  Halide::GeneratorParam<bool> clamps_rows{"clamps_rows", true};
  Halide::GeneratorParam<double> epsilon{"epsilon",
                                         -1};  // unless negative, of an RMS norm of the rows
  Halide::GeneratorInput<Func> a{"a"};
  Halide::GeneratorInput<Func> b{"b"};
  Halide::GeneratorInput<int> rows{"rows"};
  Halide::GeneratorInput<int> columns{
      "columns"};  // that `b` can be read at, which packing may have rounded up
  Halide::GeneratorInput<int> depth{"depth"};
  Halide::GeneratorOutput<Func> result{"result"};

 protected:
  Summation summation() const { return {depth_block, marks_rows, in_words, clamps_rows}; }

  void multiply(const Func &left, const Func &right, const Summation &order) {
    const Func product = contract(left, right, rows, columns, depth, order);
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
    Func scaled("normed");
    scaled(column, row, _) = strict::multiply(product(column, row, _), share(row, _));
    return scaled;
  }
};

class Matmul : public MatmulLayer<Matmul> {
 public:
  GeneratorParam<bool> wide{"wide", false};

  void generate() {
    Summation order = summation();
    order.is_wide = wide;
    multiply(a, b, order);
  }
};

// As `ir/codes.h` has it. The words are `b`.
class MatmulOfCodes : public MatmulLayer<MatmulOfCodes> {
 public:
  GeneratorParam<std::string> codes{"codes", "i8"};
  GeneratorParam<int> group{"group", 1};
  GeneratorParam<bool> has_zeros{"has_zeros", true};
  // Whether a scale multiplies the sum of each block of the depth, which must then divide a group,
  // and not each code.
  GeneratorParam<bool> scales_sums{"scales_sums", false};
  // With that, for 4 bits: whether a code is only masked, and so counts from 0 in its own place in
  // its word. The left operand makes up for the place, and its sum for the count.
  GeneratorParam<bool> in_place{"in_place", false};
  Input<Func> scales{"scales"};
  Input<Func> zeros{"zeros"};
  Input<Func> gains{"gains"};

  void generate() {
    const Var column("column");
    const Var row("row");
    const Var k("k");
    Func gained;
    gained(k, row) = epsilon < 0 ? Expr(a(k, row)) : strict::multiply(a(k, row), gains(k, 0));
    Summation order = summation();
    if (scales_sums) {
      order.block_scales.emplace()(column, k) = scales(column, k * depth_block.value() / group);
    }
    if (in_place) {
      multiply_in_place(gained, order);
      return;
    }
    Expr weight = code_at(column, k);
    if (has_zeros) {
      weight = strict::subtract(weight, zeros(column, k / group));
    }
    Func weights("weights");
    weights(column, k) = scales_sums ? weight : strict::multiply(weight, scales(column, k / group));
    multiply(gained, weights, order);
  }

 private:
  void multiply_in_place(const Func &left, Summation order) {
    const Var column("column");
    const Var row("row");
    const Var k("k");
    const CodeType type = CodeType::named(codes.value());
    const Expr shift = Halide::cast<uint32_t>(type.shift_of(k % type.per_word()));
    const Expr kept = Halide::min(shift, 24);  // clear of the sign
    const Expr word = Halide::reinterpret<uint32_t>(b(column, k / type.per_word()));
    const Expr code = word >> (shift - kept) & Expr(15U) << kept;
    Func weights("weights");
    weights(column, k) = Halide::cast<float>(Halide::reinterpret<int32_t>(code));
    Func lowered;
    lowered(k, row) =
        strict::multiply(left(k, row), Halide::reinterpret<float>((127 - kept) << 23));

    const RDom step(0, depth_block);
    Func totals("totals");
    totals(k, row) = 0.0F;
    totals(k, row) = strict::add(totals(k, row), left(k * depth_block + step, within(row, rows)));
    const Expr zero = has_zeros ? Expr(zeros(column, k * depth_block.value() / group)) : 0.0F;
    order.block_offsets.emplace()(column, row, k) =
        strict::multiply(strict::subtract(-8.0F, zero), totals(k, row));
    multiply(lowered, weights, order);
  }

  Expr code_at(const Expr &column, const Expr &k) const {
    const CodeType type = CodeType::named(codes.value());
    const Expr shift = 32 - type.bits - type.shift_of(k % type.per_word());
    const Expr word = Halide::reinterpret<uint32_t>(b(column, k / type.per_word()));
    const Expr with_signs = type.bits == 4 ? word ^ Expr(0x88888888U) : word;
    const Expr top = Halide::reinterpret<int32_t>(with_signs << Halide::cast<uint32_t>(shift));
    if (!type.is_real) {
      return Halide::cast<float>(top >> (32 - type.bits));
    }
    // Its exponent and fraction become the low ones of a float's. The packer has seen to NaN.
    const Expr small = Halide::reinterpret<float>(top >> 4 & static_cast<int32_t>(0x87f00000));
    return strict::multiply(small, like(small, 0x1p120));
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Matmul, matmul)
HALIDE_REGISTER_GENERATOR(frit::MatmulOfCodes, matmul_of_codes)
