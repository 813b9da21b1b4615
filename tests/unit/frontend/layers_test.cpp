#include <cmath>
#include <limits>

#include "checks.h"

namespace frit::checks {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

TEST_CASE("types promote as in PyTorch") {
  using enum ElementType;
  CHECK(promoted(boolean, i8) == i8);
  CHECK(promoted(u8, i8) == i16);
  CHECK(promoted(u8, i32) == i32);
  CHECK(promoted(i64, f16) == f16);
  CHECK(promoted(f16, bf16) == f32);
  CHECK(promoted(f32, f64) == f64);
  CHECK_REFUSES(promoted(u64, i8), "no type holds both u64 and i8");

  Builder model;
  CHECK((model.filled(i32, {2}, 1) + 1).type() == i32);
  CHECK((model.filled(i32, {2}, 1) + 0.5).type() == f32);
  CHECK((model.filled(f16, {2}, 1) * 0.5).type() == f16);
  CHECK(unary(Op::exp, model.filled(i64, {2}, 1)).type() == f32);
}

TEST_CASE("operands broadcast against each other") {
  Builder model;
  const Array sum = reals(model, {2, 1}, {10, 20}) + integers(model, {3}, {1, 2, 3});
  CHECK(sum.text() == "f64[2, 3]");
  CHECK(values_of(sum) == Reals{11, 12, 13, 21, 22, 23});
  CHECK_REFUSES(sum + reals(model, {2}, {1, 2}), "[2, 3] and [2] do not broadcast");
  CHECK_REFUSES(sum + model.filled(sum.type(), {model.dim("n", {1, 3})}, 0), "whole range");
}

TEST_CASE("a square is a product") {
  Builder model;
  const Array square = power(reals(model, {}, {-3}), model.filled(ElementType::f32, {2}, 2));
  CHECK(model.graph()[square.value()].op == Op::multiply);
  CHECK(values_of(square) == Reals{9, 9});
}

TEST_CASE("a modulo has the sign of the divisor") {
  Builder model;
  const Array result =
      modulo(integers(model, {5}, {-7, 7, -7, 7, 6}), integers(model, {5}, {2, -2, -2, 2, -3}));
  CHECK(values_of(result) == Reals{1, -1, -1, 1, 0});
}

TEST_CASE("activations keep their digits at the extremes") {
  Builder model;
  check_close(elu(reals(model, {3}, {-1e-12, -1, 2})), {-1e-12, std::expm1(-1), 2});
  check_close(softplus(reals(model, {3}, {-50, 0, 1000})), {std::exp(-50), std::log(2), 1000});
}

TEST_CASE("an arc tangent keeps its digits on both sides of each change of its formula") {
  Builder model;
  const Reals slopes = {1e-200, -0.1, 0.414, 0.415, -1, 2.414, 2.415, -1e200, infinity};
  Reals angles;
  for (const double slope : slopes) {
    angles.push_back(std::atan(slope));
  }
  check_close(elementary("atan", reals(model, {9}, slopes)), angles);
}

TEST_CASE("a shift to the right rounds down, and a count out of range leaves only the sign") {
  Builder model;
  const Array x = integers(model, {6}, {-7, 7, -8, -7, 7, -7});
  const Array counts = integers(model, {6}, {1, 1, 3, 63, 64, -1});
  CHECK(values_of(shift_right(x, counts)) == Reals{-4, 3, -1, -1, 0, -1});
  CHECK(values_of(shift_left(x, counts)) == Reals{-14, 14, -64, -0x1p63, 0, 0});
}

TEST_CASE("views move elements") {
  Builder model;
  const Array x = reals(model, {2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(values_of(move_axis(x, 0, -1)) == Reals{1, 4, 2, 5, 3, 6});
  CHECK(values_of(slice(x, -1, 2, 2, -2)) == Reals{3, 1, 6, 4});
  CHECK(values_of(tile(take(x, Dim(-1), 0), {2})) == Reals{4, 5, 6, 4, 5, 6});
  CHECK(values_of(concat({x, integers(model, {2, 1}, {8, 9})}, 1)) ==
        Reals{1, 2, 3, 8, 4, 5, 6, 9});
  CHECK_REFUSES(reshape(x, {4}), "cannot reshape f64[2, 3] to [4]");
  CHECK_REFUSES(transpose(x, {0, 0}), "each axis once");
  CHECK_REFUSES(slice(x, 1, 2, 2), "does not have 2 elements from 2");
  CHECK_REFUSES(x.axis(2), "f64[2, 3] has no axis 2");
}

TEST_CASE("padding has every mode, and can remove") {
  Builder model;
  const Array x = reals(model, {3}, {1, 2, 3});
  CHECK(values_of(pad(x, {2}, {-1}, 9)) == Reals{9, 9, 1, 2});
  CHECK(values_of(pad(x, {-4}, {3}, 9)) == Reals{9, 9});
  CHECK(values_of(pad(x, {2}, {1}, PadMode::edge)) == Reals{1, 1, 1, 2, 3, 3});
  CHECK(values_of(pad(x, {4}, {1}, PadMode::reflect)) == Reals{1, 2, 3, 2, 1, 2, 3, 2});
  CHECK(values_of(pad(x, {-1}, {3}, PadMode::wrap)) == Reals{2, 3, 2, 3, 2});
  CHECK_REFUSES(pad(x, {-2}, {-2}, 0), "removes more than f64[3] has");
}

TEST_CASE("indices may cover a corner, and each is checked") {
  Builder model;
  const Array x = reals(model, {2, 3}, {1, 2, 3, 4, 5, 6});
  const Array corner = integers(model, {1, 2}, {-1, 0});
  CHECK(values_of(gather(x, corner, 0)) == Reals{4, 2});
  CHECK(values_of(scatter(x, corner, reals(model, {1, 2}, {10, 20}), 0, Op::add)) ==
        Reals{1, 22, 3, 14, 5, 6});
  CHECK(values_of(gather_points(x, integers(model, {2, 2}, {1, -1, 0, 1}))) == Reals{6, 2});
  CHECK_THROWS_AS(values_of(gather_points(x, integers(model, {2}, {0, 3}))), CallFault);
  CHECK_THROWS_AS(values_of(take(x, Dim(3), 1)), CallFault);
}

TEST_CASE("reductions take any axes") {
  Builder model;
  const Array x = reals(model, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(reduce(Op::add, x, {0, -1}, true).text() == "f64[1, 2, 1]");
  CHECK(values_of(reduce(Op::add, x, {0, -1})) == Reals{14, 22});
  CHECK(values_of(mean(x, {1})) == Reals{2, 3, 6, 7});
  CHECK(values_of(scan(Op::add, x, 0)) == Reals{1, 2, 3, 4, 6, 8, 10, 12});
  CHECK(values_of(layer_norm(x, {1}, 0)) == Reals{-1, -1, 1, 1, -1, -1, 1, 1});
  CHECK(values_of(softmax(x * 0, {0, 2})) == Reals(8, 0.25));
  CHECK_REFUSES(mean(x, {2, -1}), "axis 2 of f64[2, 2, 2] is named twice");
}

TEST_CASE("a mean divides by a count that is known only at run time") {
  Builder model;
  const Array x = model.input("x", ElementType::f32, {model.dim("n", {1, 8})});
  const Tensor values = Tensor::of_reals(ElementType::f32, {3}, {1, 2, 6});
  CHECK(values_of(mean(x, {0}), {.inputs = {values}}) == Reals{3});
}

TEST_CASE("reductions keep special values") {
  Builder model;
  const Array x = reals(model, {2, 3}, {5, 1, 5, 9, not_a_number, 0});
  CHECK(values_of(arg_reduce(Op::maximum, x, 1)) == Reals{0, 1});
  CHECK(values_of(arg_reduce(Op::maximum, x, 1, false, Tie::last)) == Reals{2, 1});
  const Array extremes = reals(model, {3, 2}, {-infinity, -infinity, infinity, 0, 1000, 0});
  CHECK(values_of(log_sum_exp(extremes, {1})) == Reals{-infinity, infinity, 1000});
}

TEST_CASE("a batch norm works by channel") {
  Builder model;
  const BatchStatistics statistics = {reals(model, {2}, {2, 3}), reals(model, {2}, {10, 20}),
                                      reals(model, {2}, {1, 0}), reals(model, {2}, {3, 0})};
  CHECK(values_of(batch_norm(reals(model, {1, 2, 2}, {1, 2, 3, 4}), statistics, 1)) ==
        Reals{10, 11, 29, 32});
  CHECK_REFUSES(batch_norm(reals(model, {1, 1}, {1}), statistics, 1), "one value a channel");
}

TEST_CASE("matmul follows NumPy's rules") {
  Builder model;
  const Array vector = reals(model, {2}, {1, 2});
  const Array stack = reals(model, {2, 2, 1}, {1, 2, 3, 4});
  CHECK(matmul(vector, vector).text() == "f64[]");
  CHECK(values_of(matmul(vector, stack)) == Reals{5, 11});
  CHECK(matmul(vector, stack).text() == "f64[2, 1]");
  const Array broadcasted = matmul(reals(model, {2, 1, 1, 2}, {1, 0, 0, 1}), stack);
  CHECK(broadcasted.text() == "f64[2, 2, 1, 1]");
  CHECK(values_of(broadcasted) == Reals{1, 3, 2, 4});
}

TEST_CASE("attention shares heads in groups, and gives zeros for a masked row") {
  Builder model;
  const Array queries = model.filled(ElementType::f64, {4, 2, 1}, 0);
  const Array values = reals(model, {2, 2, 1}, {1, 3, 10, 30});
  const Array mask = less(0, integers(model, {2, 2}, {1, 1, 0, 0}));
  CHECK(values_of(attention(queries, values, values, {.mask = mask})) ==
        Reals{2, 0, 2, 0, 20, 0, 20, 0});
  CHECK(values_of(attention(queries, values, values, {.causal = true})) ==
        Reals{1, 2, 1, 2, 10, 20, 10, 20});
}

TEST_CASE("windows slide over channels-first arrays") {
  Builder model;
  const Array x = reals(model, {1, 1, 5}, {1, 5, 2, 4, 3});
  const Array filters = reals(model, {2, 1, 2}, {1, 1, 1, -1});
  CHECK(values_of(convolution(x, filters, reals(model, {2}, {100, 0}),
                              {.strides = {2}, .padding = Padding::same_upper})) ==
        Reals{106, 106, 103, -4, -2, 3});

  const Window overhanging = {.extents = {2}, .strides = {2}, .round_up = true};
  CHECK(values_of(max_pool(x, overhanging)) == Reals{5, 4, 3});
  CHECK(values_of(max_pool_positions(x, overhanging)) == Reals{1, 3, 4});
  CHECK(values_of(average_pool(x, overhanging, true)) == Reals{3, 3, 3});

  const Window padded = {.extents = {2}, .strides = {2}, .before = {1}};
  CHECK(values_of(average_pool(x, padded)) == Reals{1, 3.5, 3.5});
  CHECK(values_of(average_pool(x, padded, true)) == Reals{0.5, 3.5, 3.5});
  CHECK_REFUSES(max_pool(x, {.extents = {2}, .strides = {0}}), "strides of at least 1, not [0]");
  CHECK_REFUSES(convolution(x, filters, {}, {}, 2), "cannot convolve f64[1, 1, 5]");
}

}  // namespace
}  // namespace frit::checks
