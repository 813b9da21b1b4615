#include <doctest/doctest.h>

#include "checks.h"
#include "ir/compose.h"
#include "passes/fold_constants.h"
#include "passes/fold_views.h"
#include "passes/optimize.h"
#include "passes/share_subexpressions.h"

namespace frit {
namespace {

TEST_CASE("scalars fold under any broadcast, and stay exact") {
  const Graph graph = checked(fold_constants, R"(
    %x = input i64[n, 3] name="x"
    %a = filled i64[n, 3] 9007199254740993
    %b = filled i64[n, 3] 2
    %c = add(%a, %b)
    %y = add(%x, %c)
    output y = %y)");
  CHECK(work_of(graph) == "add");
  CHECK(graph[graph.nodes_of(Op::constant).at(0)].tensor("value").integer(0) == 9007199254740995);
}

TEST_CASE("small tensors fold, and large ones and weights do not") {
  const std::string body = R"(
    %a = iota i64[8, 5] value=$0 + $1
    %b = reduce(%a) combine="add"
    output y = %b)";
  CHECK(count_of(checked(fold_constants, body), Op::reduce) == 0);
  CHECK(count_of(checked(fold_constants, replaced(body, "[8,", "[8000,")), Op::reduce) == 1);
  CHECK(count_of(checked(fold_constants, replaced(body, "+ $1", "+ n")), Op::reduce) == 1);
  const std::string weight =
      replaced(replaced(body, "iota", "weight"), "value=$0 + $1", "name=\"w\"");
  CHECK(count_of(checked(fold_constants, weight), Op::reduce) == 1);
}

TEST_CASE("a gather out of range is left to fail in the call") {
  const Graph graph = fold_constants(parse_body(R"(
    %a = constant f32[2] value={1, 2}
    %i = constant i32[2] value={0, 2}
    %y = gather(%a, %i) axis=0
    output y = %y)"));
  CHECK_THROWS_AS(interpret(graph, {}), CallFault);
}

TEST_CASE("a product with 1 goes, and one with 0 stays") {
  const std::string body = R"(
    %x = input f32[4] name="x"
    %c = filled f32[4] 1
    %y = multiply(%c, %x)
    output y = %y)";
  CHECK(work_of(checked(fold_constants, body)) == "");
  CHECK(work_of(checked(fold_constants, replaced(body, "] 1", "] 0"))) == "multiply");
  CHECK(work_of(checked(fold_constants, replaced(body, "multiply", "divide"))) == "divide");
}

TEST_CASE("empty operands leave no work") {
  const Graph graph = checked(fold_constants, R"(
    %x = input f32[n, 3] name="x"
    %e = input f32[n, 0] name="e"
    %w = input f32[0, 3] name="w"
    %i = input i64[n, 0] name="i"
    %seven = constant f32[] value={7}
    %joined = concat(%e, %x, %e) axis=1
    %padded = pad(%e, %seven) before=[0, 1] after=[0, 1]
    %same = pad(%x, %seven) before=[0, 0] after=[0, 0]
    %greatest = reduce(%i) combine="maximum"
    %product = matmul(%e, %w)
    %attended = attention(%x, %w, %w) scale=1.0 causal=0 masked_rows="nan"
    %scattered = scatter(%x, %i, %e) axis=1 combine="add"
    %nothing = exp(%e)
    output joined = %joined
    output padded = %padded
    output same = %same
    output greatest = %greatest
    output product = %product
    output attended = %attended
    output scattered = %scattered
    output nothing = %nothing)");
  CHECK(work_of(graph) == "");
}

TEST_CASE("views that undo each other go") {
  const std::string body = R"(
    %x = input f32[n, n] name="x"
    %a = reindex(%x) f32[n, n] indices=[$1, $0]
    %b = reindex(%a) f32[n*n] indices=[$0 / n, $0 % n]
    %c = reindex(%b) f32[n, n] indices=[$1*n + $0]
    output y = %c)";
  CHECK(count_of(checked(fold_views, body), Op::reindex) == 0);
  CHECK(count_of(checked(fold_views, replaced(body, "$1*n + $0", "$0*n + $1")), Op::reindex) == 1);
}

TEST_CASE("equal nodes are shared, and nodes that differ in anything are not") {
  const std::string body = R"(
    %x = input f32[4] name="x"
    %a = filled f32[4] 0.0
    %b = filled f32[4] 0e0
    %p = divide(%x, %a) @"first"
    %q = divide(%x, %b) @"second"
    %r = rms_norm(%p) epsilon=1e-5
    %s = rms_norm(%q) epsilon=0.00001
    output r = %r
    output s = %s)";
  const auto work = [](const std::string &text) {
    return work_of(checked(share_subexpressions, text));
  };
  CHECK(work(body) == "divide rms_norm");
  CHECK(work(replaced(body, "0e0", "-0.0")) == "divide divide rms_norm rms_norm");
  CHECK(work(replaced(body, "0.00001", "0.000010001")) == "divide rms_norm rms_norm");
}

TEST_CASE("a long chain needs no deep stack") {
  constexpr int links = 5000;
  Graph graph = parse_body("%x = input f32[2, 3] name=\"x\"");
  Value value = graph.add(Op::softmax, {0});
  for (int link = 0; link < links; ++link) {
    const Value turned = transpose(graph, value, {1, 0});
    value = graph.add(Op::multiply, {turned, turned});
  }
  graph.outputs = {{"y", value}};
  CHECK(optimize(graph).size() == links + 2);
}

}  // namespace
}  // namespace frit
