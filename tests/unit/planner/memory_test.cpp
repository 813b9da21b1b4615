#include <doctest/doctest.h>

#include <random>

#include "planner/memory/arena.h"
#include "planning.h"

namespace frit {
namespace {

TEST_CASE("buffers that live together never overlap, at any size") {
  const Dim n = Dim::symbol("n", {1, Range::unbounded});
  const Dim m = Dim::symbol("m", {0, 64});
  const Shape sizes = {n * 4, n * n, m * 100, n * m * 8, 1000, 1};
  std::mt19937 random(0);
  std::vector<Lifetime> lifetimes;
  for (size_t first = 0; first < 40; ++first) {
    lifetimes.push_back({sizes[random() % sizes.size()], first, first + random() % 5});
  }
  const Arena arena = plan_arena(lifetimes);
  for (const SymbolValues &values : {SymbolValues{{"n", 1}, {"m", 64}}, {{"n", 5000}, {"m", 0}}}) {
    const auto start = [&](size_t index) { return arena.offsets[index].evaluate(values); };
    const auto end = [&](size_t index) {
      return start(index) + lifetimes[index].bytes.evaluate(values);
    };
    for (size_t one = 0; one < lifetimes.size(); ++one) {
      CHECK(start(one) % buffer_alignment == 0);
      CHECK(end(one) <= arena.bytes.evaluate(values));
      for (size_t two = one + 1; two < lifetimes.size() && two <= lifetimes[one].last; ++two) {
        CHECK((end(one) <= start(two) || end(two) <= start(one)));
      }
    }
  }
}

TEST_CASE("a chain needs two buffers, however long it is") {
  std::string model = "%w = weight f32[64, 64] name=\"w\"\n%0 = input f32[n, 64] name=\"x\"\n";
  for (int step = 1; step <= 9; ++step) {
    model += "%" + std::to_string(step) + " = matmul(%" + std::to_string(step - 1) + ", %w)\n";
  }
  CHECK(plan_text(model + "output y = %9").entries[0].sequence.arena_bytes.text() == "512*n");
}

TEST_CASE("a kernel works in place only if it reads each element where it writes it") {
  const auto is_in_place = [](const std::string &indices) {
    const Plan plan = plan_text(R"(%x = input f32[64, 64] name="x"
      %product = matmul(%x, %x)
      %view = reindex(%product) f32[64, 64] indices=)" +
                                indices + R"(
      %rows = softmax(%view)
      %y = matmul(%rows, %x)
      output y = %y)");
    return launches_of(plan).at(1).in_place;
  };
  CHECK(is_in_place("[$0, $1]"));
  CHECK_FALSE(is_in_place("[$1, $0]"));
  CHECK_FALSE(is_in_place("[63 - $0, $1]"));
}

TEST_CASE("a state is updated in place only once its old value has been read") {
  const auto ops_with = [](const std::string &lines) {
    return ops_of(plan_text("%s = state f32[8] name=\"s\" initial=\"zeros\"\n" + lines));
  };
  CHECK(ops_with("%t = exp(%s)\nupdate s = %t") == "exp");
  CHECK(ops_with("update s = %s").empty());
  CHECK(ops_with("%f = reindex(%s) f32[8] indices=[7 - $0]\n%t = add(%s, %f)\nupdate s = %t") ==
        "add | copy");
  CHECK(ops_with("%t = exp(%s)\n%y = softmax(%s)\noutput y = %y\nupdate s = %t") ==
        "exp | softmax | copy");
}

TEST_CASE("a scatter copies its data only if that is still needed") {
  const std::string scatter = R"(%s = state f32[64, 8] name="s" initial="zeros"
    %i = input i64[1, 8] name="i"
    %v = input f32[1, 8] name="v"
    %t = scatter(%s, %i, %v) axis=0 combine="replace"
  )";
  CHECK(ops_of(plan_text(scatter + "update s = %t")) == "scatter");
  CHECK(ops_of(plan_text(scatter + "output y = %t")) == "copy | scatter");
}

}  // namespace
}  // namespace frit
