#include <doctest/doctest.h>

#include <set>

#include "checks.h"
#include "ir/text.h"
#include "passes/optimize.h"
#include "random_graphs/draft.h"
#include "random_graphs/random_graph.h"

namespace frit {
namespace {

constexpr uint64_t seeds = 300;

void check_values(const random_graphs::RandomGraph &random, const Graph &optimised) {
  for (const Arguments &call : random.calls) {
    const Results expected = interpret(random.graph, call);
    const Results actual = interpret(optimised, call);
    for (size_t output = 0; output < expected.outputs.size(); ++output) {
      CAPTURE(output);
      CHECK(support::difference(expected.outputs[output], actual.outputs.at(output),
                                random.tolerances[output]) == "");
    }
  }
}

TEST_CASE("random graphs round-trip as text, and keep their values through the passes") {
  std::set<Op> ops;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    const random_graphs::RandomGraph random = random_graphs::random_graph(seed);
    const std::string text = text_of(random.graph);
    const Graph parsed = parse_graph(text);
    CHECK(text_of(parsed) == text);

    const std::string optimised = text_of(optimize(parsed));
    CHECK(text_of(parse_graph(optimised)) == optimised);
    check_values(random, parse_graph(optimised));
    for (Value value = 0; value < parsed.size(); ++value) {
      ops.insert(parsed[value].op);
    }
  }
  for (const Op op : random_graphs::all_ops) {
    CAPTURE(name_of(op));
    CHECK((ops.contains(op) || op == Op::state));
  }
}

}  // namespace
}  // namespace frit
