#include "ir/text.h"

#include <doctest/doctest.h>

#include <cmath>

#include "ir/error.h"

namespace frit {
namespace {

constexpr std::string_view example = R"(frit 1
dim "n rows" 1..32
dim seq 0..
entry "first/one" {
  %0 = input f32["n rows", 2*seq] name="a\22b"
  %1 = constant f32[5] value={0.1, -0.0, inf, nan, -3.4028235e+38}
  %2 = reindex(%1) f32["n rows", 2*seq] indices=[$1 - 5*($1/5)]
  %3 = multiply(%0, %2) f32["n rows", 2*seq] @"scale"
  %4 = layer_norm(%3) f32["n rows", 2*seq] epsilon=1e-12
  %5 = iota i64[] value=("n rows")
  %6 = state i64[] initial="zeros" name="count"
  output y = %4
  update count = %5
}
)";

std::string refusal(const std::string &body) {
  try {
    parse_model("frit 1\nentry main {\n  %x = input f32[2, 3] name=\"x\"\n" + body + "\n}\n");
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

TEST_CASE("the text form round-trips") {
  CHECK(text_of(parse_model(example)) == example);
}

TEST_CASE("a byte order mark, CRLF, tabs and comments are read") {
  std::string saved = "\xef\xbb\xbf";
  for (const char character : example) {
    saved += character == '\n' ? "\t# note\r\n\r\n" : std::string(1, character);
  }
  CHECK(text_of(parse_model(saved)) == example);
}

TEST_CASE("a refusal gives the line and the cause") {
  CHECK(refusal("%y = frobnicate(%x)") == "line 4: there is no op 'frobnicate'");
  CHECK(refusal("%y = exp(%z)") == "line 4: %z is not defined above");
  CHECK(refusal("%y = matmul(%x, %x) @\"up\"") ==
        "line 4: matmul of f32[2, 3], f32[2, 3] in 'up': the depths do not agree");
  CHECK(refusal("%y = exp(%x) f32[3]") == "line 4: exp gives f32[2, 3], not f32[3]");
  CHECK(refusal("%y = bit_not(%x)") == "line 4: bit_not of f32[2, 3]: it does not take f32");
  CHECK(refusal("%y = input f32[n] name=\"y\"").starts_with("line 4: the dimension 'n' has no"));
  CHECK(refusal("update s = %x") == "there is no state 's' to update");
  CHECK_THROWS_AS(parse_model("frit 2\n"), Error);
}

TEST_CASE("a text that was saved in another way says so") {
  CHECK_THROWS_WITH(parse_model("frit 1\r# Why\rentry main {\r}\r"),
                    "its lines end in a carriage return alone; save it with LF or CRLF");
  CHECK_THROWS_WITH(parse_model("\xff\xfe"), "it is UTF-16; save it as UTF-8");
}

TEST_CASE("a view that leaves its operand is refused") {
  CHECK(refusal("%y = reindex(%x) f32[4] indices=[0, $0]").ends_with("outside the extent 3"));
  CHECK(refusal("%y = reindex(%x) f32[3] indices=[1, 1 - $0]").ends_with("outside the extent 3"));
  CHECK(refusal("%y = reindex(%x) f32[6] indices=[$0 / 3, $0 % 3]").empty());
}

TEST_CASE("every truncation of a text is refused, or is a whole model") {
  for (size_t length = 0; length + 2 < example.size(); ++length) {
    CHECK_THROWS_AS(parse_model(example.substr(0, length)), Error);
  }
}

TEST_CASE("narrow floats round to nearest, ties to even") {
  const Tensor halves =
      Tensor::of_reals(ElementType::f16, {6}, {2049, 2051, 65519, 65520, 0x1.8p-24, -0x1p-25});
  CHECK(halves.real(0) == 2048);
  CHECK(halves.real(1) == 2052);
  CHECK(halves.real(2) == 65504);
  CHECK(halves.real(3) == HUGE_VAL);
  CHECK(halves.real(4) == 0x1p-23);
  CHECK(halves.real(5) == 0);
  CHECK(Tensor::scalar(ElementType::bf16, -3.4028235e38).real(0) == -HUGE_VAL);
  CHECK(std::isnan(Tensor::scalar(ElementType::bf16, NAN).real(0)));
}

TEST_CASE("directives round-trip") {
  const std::string text = std::string(example) + R"(schedule("scale") name="tiled" target="cpu"
require_fused("scale", "a b")
require_kernels() at="model.cpp:7" most=2
)";
  CHECK(parse_model(text).directives.size() == 3);
  CHECK(text_of(parse_model(text)) == text);
}

TEST_CASE("an attribute whose name is no identifier round-trips") {
  const std::string text = std::string(example) + R"(schedule("scale") "3x"=1 "a b"="c" "inf"=2.0
)";
  CHECK(parse_model(text).directives.at(0).attributes.size() == 3);
  CHECK(text_of(parse_model(text)) == text);
}

}  // namespace
}  // namespace frit
