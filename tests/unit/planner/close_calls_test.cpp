#include "planner/fusion/close_calls.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "planning.h"

namespace frit {
namespace {

// The sines of one row, which each of two kernels needs for all of its own.
std::string scaled_twice(const std::string &rows) {
  const std::string type = "f32[" + rows + ", 64]";
  return "%x = input " + type + R"( name="x"
    %s = input f32[64] name="s"
    %size = abs(%s)
    %sine = sin(%size) @"wave"
    %sines = reindex(%sine) )" +
         type + R"( indices=[$1]
    %first = multiply(%x, %sines)
    %normal = softmax(%first)
    %sum = reduce(%normal) combine="add"
    %sums = reindex(%sum) )" +
         type + R"( indices=[$0]
    %y = add(%sums, %sines)
    output y = %y)";
}

std::vector<CloseCall> calls_in(const std::string &model) {
  std::vector<CloseCall> calls;
  const Plan plan = plan_text(model, {}, {.judge = [&](const CloseCall &call) {
                                calls.push_back(call);
                                return call.is_fused;
                              }});
  CHECK(ops_of(plan) == ops_of(plan_text(model)));
  return calls;
}

Plan reversed(const std::string &model) {
  return plan_text(model, {}, {.judge = [](const CloseCall &call) { return !call.is_fused; }});
}

bool has_kernels_of(const Plan &plan, const Fragment &fragment) {
  return std::ranges::all_of(fragment.kernels, [&](const Graph &kernel) {
    return std::ranges::any_of(plan.kernels,
                               [&](const Graph &own) { return text_of(own) == text_of(kernel); });
  });
}

TEST_CASE("only repeated work that costs about what a launch does is a close call") {
  CHECK(calls_in(scaled_twice("2")).empty());
  CHECK(calls_in(scaled_twice("65536")).empty());
}

TEST_CASE("a close call may go either way, and the plan then has the kernels that it showed") {
  const std::string apart = "abs sin | multiply softmax | reduce | add";
  const std::string fused = "abs sin multiply softmax | reduce | abs sin add";
  for (const bool is_fused : {true, false}) {
    const std::string model = scaled_twice(is_fused ? "16" : "64");
    const std::vector<CloseCall> calls = calls_in(model);
    REQUIRE(calls.size() == 1);
    CHECK(calls[0].layer == "wave");
    CHECK(calls[0].is_fused == is_fused);
    CHECK(ops_of(plan_text(model)) == (is_fused ? fused : apart));
    CHECK(ops_of(reversed(model)) == (is_fused ? apart : fused));
    CHECK(has_kernels_of(reversed(model), is_fused ? calls[0].apart : calls[0].fused));
  }
  CHECK(launches_of(reversed(scaled_twice("16")))[0].boundaries.at(1).reason ==
        "a tuning record keeps it apart");
}

}  // namespace
}  // namespace frit
