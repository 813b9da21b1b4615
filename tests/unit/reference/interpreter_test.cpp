#include "reference/interpreter.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "support/graphs.h"

namespace frit {
namespace {

using support::parse_body;
using support::replaced;
using Integers = std::vector<int64_t>;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t least = std::numeric_limits<int64_t>::min();
constexpr int64_t most = std::numeric_limits<int64_t>::max();

// The value of `%y`.
Tensor evaluate(const std::string &body) {
  return interpret(parse_body(body + "\noutput y = %y"), {}).outputs[0];
}

Integers integers_of(const std::string &body) {
  const Tensor tensor = evaluate(body);
  Integers values(tensor.size());
  for (int64_t index = 0; index < tensor.size(); ++index) {
    values[index] = tensor.integer(index);
  }
  return values;
}

void check_reals(const std::string &body, const std::vector<double> &expected) {
  INFO(body);
  const Tensor actual = evaluate(body);
  const Tensor wanted = Tensor::of_reals(ElementType::f64, actual.extents(), expected);
  CHECK(support::difference(wanted, actual, 1e-12) == "");
}

std::string unary(const std::string &op, const std::string &type, const std::string &values) {
  return fmt::format("%x = constant {} value={{{}}}\n%y = {}", type, values, op);
}

std::string binary(const std::string &op, const std::string &type, const std::string &left,
                   const std::string &right) {
  return fmt::format(
      "%a = constant {0} value={{{1}}}\n%b = constant {0} value={{{2}}}\n"
      "%y = {3}(%a, %b)",
      type, left, right, op);
}

TEST_CASE("floats keep their special values") {
  check_reals(binary("multiply", "f32[4]", "nan, inf, -inf, 1", "0, 0, 0, 0"), {nan, nan, nan, 0});
  check_reals(binary("maximum", "f32[3]", "nan, 1, 2", "1, nan, 3"), {nan, nan, 3});
  check_reals(binary("minimum", "f32[3]", "nan, 1, 2", "1, nan, 3"), {nan, nan, 2});
  check_reals(binary("remainder", "f32[2]", "-7, 7", "2, 0"), {-1, nan});
  check_reals(unary("round(%x)", "f32[4]", "0.5, 1.5, 2.5, -2.5"), {0, 2, 2, -2});
  check_reals(unary("sigmoid(%x)", "f32[3]", "-inf, 0, inf"), {0, 0.5, 1});
  check_reals(unary("gelu(%x)", "f32[1]", "1"), {0.8413447460685429});
  check_reals(unary("gelu_tanh(%x)", "f32[1]", "1"), {0.8411919906082768});
}

TEST_CASE("only a cast rounds") {
  const std::string sum = binary("add", "f16[1]", "2048", "1");
  check_reals(sum, {2049});
  check_reals(replaced(sum, "%y", "%s") + "\n%y = cast(%s) bf16[1]", {2048});
  // By way of a double this would be a tie, and round down.
  check_reals(unary("cast(%x) f32[1]", "i64[1]", "1152921573326323713"), {0x1.000002p60});
}

TEST_CASE("casts to integers truncate, saturate and then wrap") {
  const std::string values = "-1.9, 300, nan, inf, -inf";
  CHECK(integers_of(unary("cast(%x) i32[5]", "f32[5]", values)) ==
        Integers{-1, 300, 0, 2147483647, -2147483648});
  CHECK(integers_of(unary("cast(%x) u8[5]", "f32[5]", values)) == Integers{255, 44, 0, 255, 0});
  CHECK(integers_of(unary("cast(%x) i64[5]", "f32[5]", values)) ==
        Integers{-1, 300, 0, most, least});
  CHECK(integers_of(unary("cast(%x) u64[5]", "f32[5]", values)) == Integers{0, 300, 0, -1, 0});
  CHECK(integers_of(unary("cast(%x) bool[3]", "f32[3]", "0, 0.2, nan")) == Integers{0, 1, 1});
}

TEST_CASE("integers are exact and wrap") {
  CHECK(integers_of(binary("add", "i64[2]", "9007199254740993, 9223372036854775807", "2, 1")) ==
        Integers{9007199254740995, least});
  CHECK(integers_of(binary("multiply", "i8[1]", "100", "2")) == Integers{-56});
  CHECK(integers_of(binary("divide", "i32[3]", "-7, -2147483648, 5", "2, -1, 0")) ==
        Integers{-3, -2147483648, 0});
  CHECK(integers_of(binary("remainder", "i32[3]", "-7, 7, 5", "2, -2, 0")) == Integers{-1, 1, 0});
  CHECK(integers_of(binary("power", "i32[5]", "3, 2, -1, 0, 0", "4, -1, -3, -1, 0")) ==
        Integers{81, 0, -1, 0, 1});
  CHECK(integers_of(binary("less", "u64[1]", "-1", "1")) == Integers{0});
  CHECK(integers_of(unary("bit_not(%x)", "bool[2]", "0, 1")) == Integers{1, 0});
}

TEST_CASE("an empty reduction gives the identity") {
  const auto fold = [](const std::string &type, const std::string &combine) {
    return unary("reduce(%x) combine=\"" + combine + "\"", type + "[1, 0]", "");
  };
  check_reals(fold("f32", "maximum"), {-inf});
  check_reals(fold("f32", "multiply"), {1});
  CHECK(integers_of(fold("i64", "maximum")) == Integers{least});
  CHECK(integers_of(fold("u8", "minimum")) == Integers{255});
  CHECK(integers_of(fold("u8", "maximum")) == Integers{0});
}

TEST_CASE("elements move as their op says") {
  const std::string x = "%x = constant i32[2, 3] value={1, 2, 3, 4, 5, 6}\n";
  CHECK(integers_of(x + "%y = reindex(%x) i32[3, 2] indices=[$1, 2 - $0]") ==
        Integers{3, 6, 2, 5, 1, 4});
  CHECK(integers_of(x + "%z = constant i32[] value={9}\n"
                        "%y = pad(%x, %z) before=[0, 1] after=[1, 0]") ==
        Integers{9, 1, 2, 3, 9, 4, 5, 6, 9, 9, 9, 9});
  CHECK(integers_of(x + "%z = constant i32[2, 1] value={7, 8}\n%y = concat(%z, %x) axis=1") ==
        Integers{7, 1, 2, 3, 8, 4, 5, 6});
  CHECK(integers_of(x + "%y = scan(%x) combine=\"add\"") == Integers{1, 3, 6, 4, 9, 15});
  CHECK(integers_of("%y = iota i64[2, 2] value=10*$0 + $1") == Integers{0, 1, 10, 11});

  const std::string indexed = x + "%i = constant i32[2, 2] value={-1, 0, 1, 1}\n";
  const std::string gather = indexed + "%y = gather(%x, %i) axis=1";
  const std::string scatter = indexed +
                              "%u = constant i32[2, 2] value={10, 20, 30, 40}\n"
                              "%y = scatter(%x, %i, %u) axis=1 combine=\"add\"";
  CHECK(integers_of(gather) == Integers{3, 1, 5, 5});
  CHECK(integers_of(scatter) == Integers{21, 2, 13, 4, 75, 6});
  CHECK(integers_of(replaced(scatter, "add", "replace")) == Integers{20, 2, 10, 4, 40, 6});
  CHECK_THROWS_AS(evaluate(replaced(gather, "-1", "3")), CallFault);
  CHECK_THROWS_AS(evaluate(replaced(scatter, "-1", "-4")), CallFault);
}

TEST_CASE("rows are normalised") {
  check_reals(unary("softmax(%x)", "f32[2, 3]", "0, -inf, -3.4e38, -inf, -inf, -inf"),
              {1, 0, 0, nan, nan, nan});
  check_reals(unary("layer_norm(%x) epsilon=3.0", "f32[2]", "1, 3"), {-0.5, 0.5});
  check_reals(unary("rms_norm(%x) epsilon=0.0", "f32[2]", "1, 7"), {0.2, 1.4});
}

TEST_CASE("contractions and pools") {
  check_reals(binary("matmul", "f32[2, 2]", "1, 2, 3, 4", "5, 6, 7, 8"), {19, 22, 43, 50});
  const std::string image = "%x = constant f32[1, 3, 2] value={-1, 10, -2, 20, -3, 30}\n";
  check_reals(image +
                  "%y = pool(%x) combine=\"maximum\" window=[2] strides=[2] dilations=[1] "
                  "before=[1] after=[0]",
              {-1, 10, -2, 30});
  check_reals(image +
                  "%w = constant f32[2, 1, 2] value={1, 2, 3, 4}\n"
                  "%y = convolution(%x, %w) groups=2 strides=[1] dilations=[2] "
                  "before=[1] after=[0]",
              {-6, 80, -10, 140});
}

TEST_CASE("attention masks keys") {
  const std::string body = R"(
    %q = constant f32[2, 1] value={1, 1}
    %k = constant f32[2, 1] value={0, 2}
    %v = constant f32[2, 1] value={4, 8}
    %mask = constant f32[2, 2] value={-inf, -inf, 1, 0}
    %y = attention(%q, %k, %v, %mask) scale=0.5 causal=0 masked_rows="nan")";
  check_reals(body, {nan, 6});
  check_reals(replaced(body, "nan", "zero"), {0, 6});
  check_reals(replaced(replaced(body, "-inf", "0"), "causal=0", "causal=1"), {4, 6});
}

TEST_CASE("symbols come from the inputs' shapes") {
  const Graph graph = parse_body(R"(
    %x = input f32[2*n + 1] name="x"
    %y = iota i64[] value=n
    output y = %y)");
  const auto run = [&](int64_t extent) {
    const Tensor x = Tensor::of_reals(ElementType::f32, {extent}, std::vector<double>(extent));
    return interpret(graph, {.inputs = {x}}).outputs[0].integer(0);
  };
  CHECK(run(7) == 3);
  CHECK_THROWS_WITH(run(8), doctest::Contains("dimension n"));
  CHECK_THROWS_WITH(run(101), doctest::Contains("outside 1..32"));
}

TEST_CASE("a state is read before it is updated") {
  const Graph graph = parse_body(R"(
    %s = state f32[] name="s" initial="weight"
    %next = add(%s, %s)
    output y = %s
    update s = %next)");
  Arguments arguments{.weights = {{"s", Tensor::scalar(ElementType::f32, 3)}}};
  arguments.states = interpret(graph, arguments).states;
  const Results second = interpret(graph, arguments);
  CHECK(second.outputs[0].real(0) == 6);
  CHECK(second.states.at("s").real(0) == 12);
  CHECK_THROWS_WITH(interpret(graph, {}), doctest::Contains("weight \"s\""));
}

}  // namespace
}  // namespace frit
