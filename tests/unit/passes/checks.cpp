#include "checks.h"

#include <doctest/doctest.h>

#include <limits>

#include "ir/text.h"
#include "ir/verify.h"
#include "passes/optimize.h"

namespace frit {
namespace {

// The reference is exact but for constants, which passes round to their type.
constexpr double tolerance = 1e-6;

void compare(const Graph &before, const Graph &after, const Arguments &arguments) {
  const Results expected = interpret(before, arguments);
  const Results actual = interpret(after, arguments);
  REQUIRE(actual.outputs.size() == expected.outputs.size());
  for (size_t index = 0; index < expected.outputs.size(); ++index) {
    CHECK(support::difference(expected.outputs[index], actual.outputs[index], tolerance) == "");
  }
}

}  // namespace

void check_same_values(const Graph &before, const Graph &after) {
  using Limits = std::numeric_limits<double>;
  INFO(text_of(after));
  verify(after);
  compare(before, after, support::random_arguments(before, {{"n", 1}, {"m", 0}}, 1));

  const Arguments plain = support::random_arguments(before, {{"n", 3}, {"m", 5}}, 2);
  compare(before, after, plain);
  for (size_t index = 0; index < plain.inputs.size(); ++index) {
    const Tensor &input = plain.inputs[index];
    if (!is_float(input.type())) {
      continue;
    }
    for (const double special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      for (const int64_t position : {int64_t{0}, input.size() / 2, input.size() - 1}) {
        Arguments arguments = plain;
        arguments.inputs[index] = support::with_element(input, position, special);
        compare(before, after, arguments);
      }
    }
  }
}

Graph checked(Graph (*pass)(const Graph &), const std::string &body) {
  const Graph before = parse_body(body);
  Graph after = pass(before);
  check_same_values(before, after);
  return after;
}

Graph optimized(const std::string &body) {
  return checked([](const Graph &graph) { return optimize(graph); }, body);
}

size_t count_of(const Graph &graph, Op op) {
  return graph.nodes_of(op).size();
}

}  // namespace frit
