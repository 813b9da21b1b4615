#include <doctest/doctest.h>

#include "checks.h"
#include "passes/fold_scales.h"
#include "passes/merge_matmuls.h"
#include "passes/shrink_maps.h"
#include "passes/sink_views.h"

namespace frit {
namespace {

const Node &only(const Graph &graph, Op op) {
  REQUIRE(count_of(graph, op) == 1);
  return graph[graph.nodes_of(op)[0]];
}

TEST_CASE("a bias, an activation and a residual take the shape of their matmul") {
  const Graph graph = checked(sink_views, R"(
    %x = input f32[n, m, 4] name="x"
    %w = weight f32[4, 4] name="w"
    %b = weight f32[4] name="b"
    %normed = rms_norm(%x) epsilon=0.1
    %rows = reindex(%normed) f32[n*m, 4] indices=[$0 / m, $0 % m, $1]
    %product = matmul(%rows, %w)
    %back = reindex(%product) f32[n, m, 4] indices=[$0*m + $1, $2]
    %bias = reindex(%b) f32[n, m, 4] indices=[$2]
    %sum = add(%bias, %back)
    %active = gelu(%sum)
    %y = subtract(%normed, %active)
    output y = %y)");
  for (const Op op : {Op::add, Op::gelu, Op::subtract}) {
    CHECK(only(graph, op).shape == only(graph, Op::matmul).shape);
  }
}

TEST_CASE("parts that are transposed alike are joined as they lie") {
  const Graph graph = checked(sink_views, R"(
    %x = input f32[2, 3, 4] name="x"
    %z = input f32[2, 3, 5] name="z"
    %a = softmax(%x)
    %b = softmax(%z)
    %first = reindex(%a) f32[2, 4, 3] indices=[$0, $2, $1]
    %second = reindex(%b) f32[2, 5, 3] indices=[$0, $2, $1]
    %joined = concat(%first, %second) axis=1
    %y = exp(%joined)
    output y = %y)");
  CHECK(only(graph, Op::concat).integer("axis") == 2);
  CHECK(only(graph, Op::exp).shape == Shape{2, 3, 9});
}

TEST_CASE("a part that is enlarged is joined as it lies too") {
  const Graph graph = checked(sink_views, R"(
    %x = input f32[2, 3, 4] name="x"
    %z = input f32[2, 6, 5] name="z"
    %a = softmax(%x)
    %b = softmax(%z)
    %first = reindex(%a) f32[2, 4, 6] indices=[$0, $2 / 2, $1]
    %second = reindex(%b) f32[2, 5, 6] indices=[$0, $2, $1]
    %joined = concat(%first, %second) axis=1
    %y = reindex(%joined) f32[2, 6, 9] indices=[$0, $2, $1]
    output y = %y)");
  CHECK(graph[graph.outputs[0].value].op == Op::concat);
}

TEST_CASE("what is enlarged and then read row-major is transposed while it is small") {
  const std::string body = R"(
    %x = input f32[2, 3, 4] name="x"
    %a = softmax(%x)
    %large = reindex(%a) f32[2, 4, 24] indices=[$0, $2 / 8, $1]
    %e = exp(%large)
    %y = reindex(%e) f32[2, 96] indices=[$0, $1 / 24, $1 % 24]
    output y = %y)";
  CHECK(only(checked(sink_views, body), Op::copy).shape == Shape{2, 4, 3});

  const Graph back = checked(sink_views, replaced(body, "$1 / 24, $1 % 24", "$1 % 4, $1 / 4"));
  CHECK(count_of(back, Op::copy) == 0);
  CHECK(only(back, Op::exp).shape == Shape{2, 24, 4});
}

TEST_CASE("a pad's value, which has no axes, may be a view") {
  const Graph graph = checked(sink_views, R"(
    %x = input f32[2, 3] name="x"
    %z = input f32[1] name="z"
    %value = reindex(%z) f32[] indices=[0]
    %y = pad(%x, %value) before=[0, 1] after=[0, 1]
    output y = %y)");
  CHECK(only(graph, Op::pad).shape == Shape{2, 5});
}

TEST_CASE("a view that skips or repeats elements, or has no anchor, stays") {
  const std::string body = R"(
    %x = input f32[4, 4] name="x"
    %a = softmax(%x)
    %v = reindex(%a) f32[4, 4] indices=[$1, $0]
    %y = exp(%v)
    output y = %y)";
  const auto sinks = [](const std::string &text) {
    const Graph graph = checked(sink_views, text);
    return graph[graph.outputs[0].value].op == Op::reindex;
  };
  CHECK(sinks(body));
  CHECK_FALSE(sinks(replaced(body, "[$1, $0]", "[$1, 0]")));
  CHECK_FALSE(sinks(replaced(body, "[$1, $0]", "[$1, $1]")));
  CHECK_FALSE(sinks(replaced(body, "f32[4, 4] indices", "f32[2, 4] indices")));
  CHECK_FALSE(sinks(replaced(body, "softmax", "tanh")));
}

TEST_CASE("batch norm goes into the filters, and the transposes between layers cancel") {
  const Graph graph = optimized(R"(
    %x = input f32[n, 2, 5] name="x"
    %w = weight f32[3, 2, 2] name="w"
    %b = weight f32[2] name="b"
    %g = weight f32[2] name="g"
    %last = reindex(%x) f32[n, 5, 2] indices=[$0, $2, $1]
    %conv = convolution(%last, %w) groups=1 strides=[1] dilations=[1] before=[1] after=[1]
    %first = reindex(%conv) f32[n, 2, 5] indices=[$0, $2, $1]
    %bias = reindex(%b) f32[n, 2, 5] indices=[$1]
    %variance = exp(%g)
    %root = sqrt(%variance)
    %factor = divide(%g, %root)
    %scale = reindex(%factor) f32[n, 2, 5] indices=[$1]
    %biased = add(%first, %bias)
    %scaled = multiply(%biased, %scale)
    %residual = add(%x, %scaled)
    %again = reindex(%residual) f32[n, 5, 2] indices=[$0, $2, $1]
    %y = pool(%again) combine="maximum" window=[2] strides=[2] dilations=[1] before=[0] after=[0]
    output y = %y)");
  CHECK(work_of(graph) == "convolution add add pool");
  CHECK(graph[only(graph, Op::pool).operands[0]].op == Op::add);
}

TEST_CASE("only a batch norm's factor that is known at load goes into the weights") {
  const std::string body = R"(
    %x = input f32[3, 3] name="x"
    %w = weight f32[3, 3] name="w"
    %g = weight f32[3] name="g"
    %product = matmul(%x, %w)
    %variance = exp(%g)
    %root = sqrt(%variance)
    %factor = divide(%g, %root)
    %scale = reindex(%factor) f32[3, 3] indices=[$1]
    %y = multiply(%scale, %product)
    output y = %y)";
  CHECK(work_of(checked(fold_scales, body)) == "matmul");
  for (const std::string &miss :
       {replaced(body, "[$1]", "[$0]"), replaced(body, "[$1]", "[($1 + n) % 3]"),
        replaced(body, "%w = weight", "%w = input"), replaced(body, "(%factor)", "(%g)"),
        body + "\noutput z = %product"}) {
    CHECK(work_of(checked(fold_scales, miss)) == "matmul multiply");
  }
  CHECK(work_of(checked(fold_scales, replaced(body, "%g = weight", "%g = input"))) ==
        "matmul exp sqrt divide multiply");
}

TEST_CASE("matmuls of one operand merge with their biases") {
  const std::string body = R"(
    %x = input f32[n, 4] name="x"
    %wq = weight f32[4, 2] name="wq"
    %bq = weight f32[2] name="bq"
    %q0 = matmul(%x, %wq)
    %q1 = reindex(%bq) f32[n, 2] indices=[$1]
    %q = add(%q0, %q1)
    %wk = weight f32[4, 2] name="wk"
    %k = matmul(%x, %wk)
    %wv = weight f32[4, 3] name="wv"
    %bv = weight f32[3] name="bv"
    %v0 = matmul(%x, %wv)
    %v1 = reindex(%bv) f32[n, 3] indices=[$1]
    %v = add(%v1, %v0)
    %y = attention(%q, %k, %v) scale=1.0 causal=0 masked_rows="nan"
    output y = %y)";
  const Graph merged = checked(merge_matmuls, body);
  CHECK(work_of(merged) == "matmul add attention");
  CHECK(only(merged, Op::matmul).shape.back() == 7);

  // A member that would lose its epilogue, or that is not known at load, stays apart.
  const std::string gated =
      replaced(body, "%k = matmul(%x, %wk)", "%k0 = matmul(%x, %wk)\n%k = tanh(%k0)");
  CHECK(work_of(checked(merge_matmuls, gated)) == "matmul add matmul tanh attention");
  CHECK(work_of(checked(merge_matmuls, replaced(body, "%wk = weight", "%wk = input"))) ==
        "matmul add matmul attention");
}

TEST_CASE("a map is computed once along the axes that it is broadcast over") {
  const std::string body = R"(
    %x = input f32[4] name="x"
    %z = input f32[2] name="z"
    %a = reindex(%x) f32[2, n, 4] indices=[$2]
    %b = reindex(%z) f32[2, n, 4] indices=[$0]
    %sum = add(%a, %b)
    %y = exp(%sum)
    output y = %y)";
  CHECK(only(checked(shrink_maps, body), Op::exp).shape == Shape{2, 1, 4});
  // Of an axis that may be empty, not even one element can be read.
  CHECK(only(checked(shrink_maps, replaced(body, ", n,", ", m,")), Op::exp).shape[1] != 1);
}

}  // namespace
}  // namespace frit
