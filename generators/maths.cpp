// The coefficients are minimax fits for relative error, lowest power first, over the range that
// each function reduces its argument to. A polynomial is fast-math, so it only ever meets finite
// values that matter; the special ones are selected in afterwards.

#include "generators/maths.h"

#include <cmath>
#include <numbers>
#include <ranges>

#include "generators/strict.h"

namespace frit::maths {
namespace {

using Halide::reinterpret;
using Halide::select;

constexpr int fraction_bits = 23;
constexpr int exponent_bias = 127;

// log 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr float log_two_high = 0x1.62ep-1F;
constexpr auto log_two_low = static_cast<float>(std::numbers::ln2 - log_two_high);

Expr polynomial(const Expr &x, std::initializer_list<float> coefficients) {
  Expr sum;
  for (const float coefficient : coefficients | std::views::reverse) {
    sum = sum.defined() ? sum * x + coefficient : like(x, coefficient);
  }
  return sum;
}

// left * right + sum, rounded once. Fast-math would join several of these into one. Halide calls it
// for each lane, and LLVM makes vectors of those again.
Expr fused(const Expr &left, const Expr &right, const Expr &sum) {
  return strict::Call::make(sum.type(), "llvm.fma.f32", {left, right, sum},
                            strict::Call::PureExtern);
}

// The whole number nearest to `x`, which is under 2^22 in size. Adding 1.5 * 2^23 rounds it, and
// leaves it in the low `bits`, there with `offset` added.
struct Rounded {
  explicit Rounded(const Expr &x, int offset = 0) {
    const Expr shift = like(x, 0x1.8p23 + offset);
    const Expr sum = strict::add(x, shift);
    value = strict::subtract(sum, shift);
    bits = strict::bits(sum);
  }

  Expr value;
  Expr bits;
};

// An odd function that reaches 1 at `limit`, as x P(x^2) / Q(x^2).
Expr saturating(const Expr &x, float limit, std::initializer_list<float> numerator,
                std::initializer_list<float> denominator) {
  const Expr size = strict::magnitude(x);
  const Expr square = size * size;
  const Expr ratio =
      strict::divide(size * polynomial(square, numerator), polynomial(square, denominator));
  // A NaN comes through as `size`, since `lesser` then gives its second operand.
  const Expr value = select(strict::less(size, like(x, limit)), ratio, size);
  return strict::signed_by(strict::lesser(like(x, 1), value), x);
}

// sin(size - multiple * pi), negated for an odd number of `halves`.
Expr reduced_sine(const Expr &size, const Expr &multiple, const Rounded &halves) {
  // pi in three parts, none of whose products is rounded.
  Expr rest = size;
  for (const float part : {0x1.921fb6p+1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F}) {
    rest = fused(multiple, like(size, -part), rest);
  }
  const Expr sine = rest * polynomial(rest * rest, {1.0F, -0.166666567F, 0.00833302364F,
                                                    -0.000198073147F, 2.60166985e-06F});
  return reinterpret(size.type(), strict::bits(sine) ^ (halves.bits << 31));
}

Expr angle_size(const Expr &x) {
  return strict::lesser(strict::magnitude(x), like(x, largest_angle));
}

}  // namespace

Expr exp(const Expr &x) {
  const Expr bounded = strict::lesser(strict::greater(x, like(x, -87.5)), like(x, 89));
  const Rounded twos(bounded * std::numbers::log2e_v<float>, exponent_bias - 1);
  const Expr rest = bounded - twos.value * log_two_high - twos.value * log_two_low;
  // Twice exp(rest), times half of 2^twos. The half fits a float at the top of the range, where the
  // product overflows as it should, and is 0 at the bottom.
  const Expr twice = polynomial(
      rest, {2.0F, 2.0F, 0.99999994F, 0.333330094F, 0.0833342746F, 0.0167383123F, 0.00277777458F});
  const Expr half_power = twos.bits << fraction_bits;
  // It is greater than `x` unless that is NaN, which then comes through in one instruction.
  return strict::greater(strict::multiply(twice, reinterpret(x.type(), half_power)), x);
}

Expr log(const Expr &x) {
  const Expr is_subnormal = strict::less(x, like(x, 0x1p-126));
  const Expr normal = select(is_subnormal, strict::multiply(x, like(x, 0x1p23)), x);
  // normal = (1 + rest) * 2^twos, with 1 + rest between the square roots of 1/2 and 2.
  const Expr offset = strict::bits(normal) - strict::bits(like(x, std::numbers::sqrt2 / 2));
  const Expr shift = reinterpret(x.type().with_code(halide_type_int), offset) >> fraction_bits;
  const Expr mantissa = strict::bits(normal) - (strict::bits(shift) << fraction_bits);
  const Expr rest = strict::subtract(reinterpret(x.type(), mantissa), like(x, 1));
  const Expr twos = Halide::cast(x.type(), select(is_subnormal, shift - fraction_bits, shift));

  const Expr curve = polynomial(rest, {-0.499999911F, 0.333339512F, -0.250017554F, 0.199620724F,
                                       -0.165705085F, 0.149179742F, -0.143075213F, 0.0873484239F});
  const Expr small = strict::add(rest, rest * rest * curve + twos * log_two_low);
  const Expr value = strict::add(small, twos * log_two_high);
  const Expr special = select(strict::equal(x, like(x, 0)), like(x, -HUGE_VAL),
                              strict::less(x, like(x, 0)), like(x, NAN), x);
  return select(strict::less(like(x, 0), x) && strict::less(x, like(x, HUGE_VAL)), value, special);
}

Expr erf(const Expr &x) {
  return saturating(
      x, 3.92F,
      {1.12837911F, 0.190406993F, 0.0527487993F, 0.00376564148F, 0.000284883572F, 2.05008678e-06F},
      {1.0F, 0.502076566F, 0.114109337F, 0.0149692651F, 0.00116254203F, 3.80917554e-05F});
}

Expr tanh(const Expr &x) {
  return saturating(x, 9.02F,
                    {1.0F, 0.133797199F, 0.00349403615F, 2.05835076e-05F, 1.33191049e-08F},
                    {1.0F, 0.467130333F, 0.0258710794F, 0.000328309543F, 7.76203365e-07F});
}

Expr sin(const Expr &x) {
  const Expr size = angle_size(x);
  const Rounded halves(size * std::numbers::inv_pi_v<float>);
  return strict::signed_by(reduced_sine(size, halves.value, halves), x);
}

Expr cos(const Expr &x) {
  const Expr size = angle_size(x);
  const Rounded halves(size * std::numbers::inv_pi_v<float> + 0.5F);
  return reduced_sine(size, strict::subtract(halves.value, like(x, 0.5)), halves);
}

}  // namespace frit::maths
