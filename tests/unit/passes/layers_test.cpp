#include <doctest/doctest.h>

#include "checks.h"
#include "ir/rewrite.h"
#include "passes/decompose.h"
#include "passes/optimize.h"

namespace frit {
namespace {

Graph decompose_all(const Graph &graph) {
  return rewrite(graph,
                 [](Graph &result, const Node &node, Value) { return decompose(result, node); });
}

void check_misses(Op op, const std::vector<std::string> &bodies) {
  for (const std::string &body : bodies) {
    INFO(body);
    CHECK(count_of(optimized(body), op) == 0);
  }
}

TEST_CASE("each named layer equals its decomposition, and is recognised in it") {
  for (const std::string layer : {"softmax(%x)", "layer_norm(%x) epsilon=0.25",
                                  "rms_norm(%x) epsilon=0.25", "gelu(%x)", "gelu_tanh(%x)"}) {
    for (const std::string tensor : {"f32[n, 5]", "f32[2, 1, m]", "f64[7]", "f32[1, 1]"}) {
      const std::string body =
          fmt::format("%x = input {} name=\"x\"\n%y = {}\noutput y = %y", tensor, layer);
      INFO(body);
      const Graph whole = parse_body(body);
      const Graph spelled = checked(decompose_all, body);
      CHECK(count_of(spelled, whole[1].op) == 0);
      const Graph again = optimize(spelled);
      check_same_values(whole, again);
      // A mean of one element loses its division.
      if (tensor != "f32[1, 1]") {
        CHECK(work_of(again) == work_of(whole));
      }
    }
  }
}

TEST_CASE("GELU is recognised in any order") {
  const std::string start = R"(
    %a = input f32[n, 5] name="a"
    %x = add(%a, %a)
    %half = filled f32[n, 5] 0.5
    %one = filled f32[n, 5] 1
    %root = filled f32[n, 5] 1.4142135
    %inner = divide(%x, %root)
    %gate = erf(%inner)
    %sum = add(%one, %gate)
  )";
  const std::string end = "\noutput y = %y";
  const std::string body = start + "%p = multiply(%x, %sum)\n%y = multiply(%p, %half)" + end;
  for (const std::string &spelling :
       {body, start + "%p = multiply(%half, %sum)\n%y = multiply(%x, %p)" + end,
        start + "%p = multiply(%x, %half)\n%q = multiply(%gate, %p)\n%y = add(%q, %p)" + end,
        replaced(replaced(body, "1.4142135", "0.70710678"), "divide", "multiply")}) {
    CHECK(work_of(optimized(spelling)) == "add gelu");
  }
  check_misses(Op::gelu, {replaced(body, "1.4142135", "1.4142"), replaced(body, "0.5", "0.25"),
                          replaced(body, "divide(%x,", "divide(%a,"),
                          replaced(body, "divide(%x, %root)", "divide(%root, %x)"),
                          replaced(body, "add(%one, %gate)", "subtract(%one, %gate)")});
  check_misses(Op::gelu_tanh, {replaced(body, "erf", "tanh")});
}

TEST_CASE("GELU's tanh form is recognised with a power") {
  const std::string body = R"(
    %x = input f32[9] name="x"
    %half = filled f32[9] 0.5
    %one = filled f32[9] 1
    %three = filled f32[9] 3
    %small = filled f32[9] 0.044715
    %slope = filled f32[9] 0.7978845608
    %cube = power(%x, %three)
    %a = multiply(%small, %cube)
    %b = add(%x, %a)
    %c = multiply(%slope, %b)
    %gate = tanh(%c)
    %d = add(%gate, %one)
    %e = multiply(%half, %x)
    %y = multiply(%e, %d)
    output y = %y)";
  CHECK(work_of(optimized(body)) == "gelu_tanh");
  check_misses(Op::gelu_tanh, {replaced(body, "] 3", "] 2"), replaced(body, "0.044715", "0.0447")});
}

TEST_CASE("softmax is recognised along any axis") {
  const std::string body = R"(
    %x = input f32[4, 4] name="x"
    %xt = reindex(%x) f32[4, 4] indices=[$1, $0]
    %top = reduce(%xt) combine="maximum"
    %tops = reindex(%top) f32[4, 4] indices=[$1]
    %shifted = subtract(%x, %tops)
    %e = exp(%shifted)
    %et = reindex(%e) f32[4, 4] indices=[$1, $0]
    %sum = reduce(%et) combine="add"
    %sums = reindex(%sum) f32[4, 4] indices=[$1]
    %y = divide(%e, %sums)
    output y = %y)";
  CHECK(work_of(optimized(body)) == "softmax");
  check_misses(
      Op::softmax,
      {replaced(body, "reduce(%et)", "reduce(%e)"), replaced(body, "[$1]", "[$0]"),
       replaced(body, "reduce(%xt)", "reduce(%x)"), replaced(body, "maximum", "minimum"),
       replaced(body, "exp(%shifted)", "exp(%x)"),
       replaced(body, "(%sum) f32[4, 4] indices=[$1]", "(%sum) f32[4, 4] indices=[3 - $1]")});
}

TEST_CASE("layer norm is recognised over several axes, with means kept as axes") {
  const std::string body = R"(
    %x = input f32[n, 2, 3] name="x"
    %count = filled f32[n, 1] 6
    %epsilon = filled f32[n, 1] 1e-5
    %one = filled f32[n, 1] 1
    %rows = reindex(%x) f32[n, 6] indices=[$0, $1 / 3, $1 % 3]
    %sum = reduce(%rows) combine="add"
    %kept = reindex(%sum) f32[n, 1] indices=[$0]
    %mean = divide(%kept, %count)
    %means = reindex(%mean) f32[n, 2, 3] indices=[$0, 0]
    %centred = subtract(%x, %means)
    %square = multiply(%centred, %centred)
    %squares = reindex(%square) f32[n, 6] indices=[$0, $1 / 3, $1 % 3]
    %total = reduce(%squares) combine="add"
    %held = reindex(%total) f32[n, 1] indices=[$0]
    %variance = divide(%held, %count)
    %safe = add(%epsilon, %variance)
    %root = sqrt(%safe)
    %inverse = divide(%one, %root)
    %factor = reindex(%inverse) f32[n, 2, 3] indices=[$0, 0]
    %y = multiply(%factor, %centred)
    output y = %y)";
  CHECK(work_of(optimized(body)) == "layer_norm");
  CHECK(work_of(optimized(replaced(body, "subtract(%x, %means)", "abs(%x)"))) == "abs rms_norm");
  check_misses(Op::layer_norm,
               {replaced(body, "1] 6", "1] 5"), replaced(body, "1] 1\n", "1] 2\n"),
                replaced(body, "subtract(%x, %means)", "subtract(%means, %x)"),
                replaced(body, "multiply(%centred, %centred)", "multiply(%centred, %x)"),
                replaced(body, "multiply(%factor, %centred)", "multiply(%factor, %x)"),
                replaced(body, "indices=[$0, 0]", "indices=[0, 0]"),
                replaced(body, "filled f32[n, 1] 1e-5", "input f32[n, 1] name=\"e\"")});
}

constexpr const char *spelled_attention = R"(
  %q = input f32[2, n, 4] name="q"
  %k = input f32[2, m, 4] name="k"
  %v = input f32[2, m, 3] name="v"
  %padding = input f32[2, m] name="padding"
  %kt = reindex(%k) f32[2, 4, m] indices=[$0, $2, $1]
  %product = matmul(%q, %kt)
  %root = filled f32[2, n, m] 2
  %scaled = divide(%product, %root)
  %mask = reindex(%padding) f32[2, n, m] indices=[$0, $2]
  %scores = add(%mask, %scaled)
  %weights = softmax(%scores)
  %y = matmul(%weights, %v)
  output y = %y)";

TEST_CASE("attention is recognised wherever its scale stands") {
  const std::string body = spelled_attention;
  const std::string on_operands = replaced(body, "%product = matmul(%q, %kt)", R"(
    %a = filled f32[2, n, 4] 0.5
    %b = filled f32[2, 4, m] 4
    %qs = multiply(%a, %q)
    %ks = divide(%kt, %b)
    %product = matmul(%qs, %ks))");
  for (const std::string &spelling : {body, on_operands, replaced(body, "m] 2", "m] 0"),
                                      replaced(body, "softmax(%scores)", "softmax(%product)")}) {
    CHECK(work_of(optimized(spelling)) == "attention");
  }
  check_misses(Op::attention,
               {body + "\noutput p = %weights", body + "\n%z = exp(%scaled)\noutput z = %z",
                replaced(body, "f32", "f64"), replaced(body, "m, 3]", "m, 257]"),
                replaced(body, "m, 3]", "m, n]"),
                replaced(body, "divide(%product, %root)", "divide(%root, %product)")});
}

TEST_CASE("attention needs its softmax to run along the keys") {
  const std::string square = replaced(replaced(spelled_attention, " m,", " n,"), " m]", " n]");
  const std::string turn = " f32[2, n, n] indices=[$0, $2, $1]\n";
  check_misses(Op::attention, {replaced(square, "%weights = softmax(%scores)",
                                        "%p = softmax(%scores)\n%weights = reindex(%p)" + turn),
                               replaced(square, "%weights = softmax(%scores)",
                                        "%t = reindex(%scores)" + turn +
                                            "%p = softmax(%t)\n%weights = reindex(%p)" + turn)});
}

TEST_CASE("attention takes in a select that fills scores") {
  const std::string body = replaced(spelled_attention, "%scores = add(%mask, %scaled)", R"(
    %table = input bool[40] name="table"
    %seen = reindex(%table) bool[2, n, m] indices=[$0 + $2]
    %never = filled f32[2, n, m] -inf
    %scores = select(%seen, %scaled, %never))");
  CHECK(count_of(optimized(body), Op::attention) == 1);
  CHECK(count_of(optimized(replaced(body, "%scaled, %never", "%never, %scaled")), Op::attention) ==
        1);
  const std::string finite = replaced(body, "-inf", "-2");
  CHECK(count_of(optimized(replaced(finite, "$0 + $2", "$1 + $2")), Op::attention) == 1);
  const auto with_bias = [](const std::string &text) {
    return replaced(text, "%scores = select(%seen, %scaled,",
                    "%biased = add(%mask, %scaled)\n%scores = select(%seen, %biased,");
  };
  CHECK(count_of(optimized(with_bias(body)), Op::attention) == 1);
  check_misses(Op::attention, {with_bias(finite), replaced(body, "-inf", "0")});
}

TEST_CASE("attention takes in a function of its scores, before its mask") {
  const std::string body = replaced(spelled_attention, "%scores = add(%mask, %scaled)", R"(
    %cap = filled f32[2, n, m] 3
    %curved = tanh(%scaled)
    %capped = multiply(%cap, %curved)
    %scores = add(%mask, %capped))");
  CHECK(work_of(optimized(body)) == "attention");
  check_misses(Op::attention, {replaced(body, "multiply(%cap,", "divide(%cap,"),
                               replaced(body, "%curved = tanh(%scaled)",
                                        "%sum = add(%mask, %scaled)\n%curved = tanh(%sum)")});
}

TEST_CASE("attention keeps the meaning of a select for NaN after its softmax") {
  const std::string body = replaced(spelled_attention, "%weights = softmax(%scores)", R"(
    %p = softmax(%scores)
    %number = equal(%p, %p)
    %bad = bit_not(%number)
    %zero = filled f32[2, n, m] 0
    %weights = select(%bad, %zero, %p))");
  CHECK(count_of(optimized(body), Op::attention) == 1);
  check_misses(Op::attention,
               {replaced(body, "m] 0", "m] 1"), replaced(body, "%zero, %p", "%p, %zero")});
}

TEST_CASE("an attention that fits no kernel is spelled out") {
  const std::string body = R"(
    %q = input f64[2, n, 4] name="q"
    %k = input f64[2, m, 4] name="k"
    %v = weight f64[2, 8, 3] name="v"
    %values = reindex(%v) f64[2, m, 3] indices=[$0, $1, $2]
    %mask = input f64[2, n, m] name="mask"
    %y = attention(%q, %k, %values, %mask) scale=0.3 causal=0 masked_rows="nan"
    output y = %y)";
  const std::string causal = replaced(body, "causal=0", "causal=1");
  check_misses(Op::attention, {body, causal, replaced(causal, "nan", "zero"),
                               replaced(replaced(body, "f64", "f32"), ", 4]", ", 0]")});
  CHECK(work_of(optimized(replaced(causal, "f64", "f32"))) == "attention");
}

}  // namespace
}  // namespace frit
