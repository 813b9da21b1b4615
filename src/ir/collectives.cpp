#include "ir/collectives.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ir/error.h"
#include "schema/collectives.h"

namespace frit {
namespace {

int position_in(std::span<const std::string_view> names, const std::string &name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail("a collective cannot do '{}'", name);
  }
  return static_cast<int>(found - names.begin());
}

}  // namespace

int operation_of(const Node &collective) {
  return position_in(collective_names, collective.text("operation"));
}

int combine_of(const Node &collective) {
  return position_in(combine_names, collective.text("combine"));
}

bool works_in_place(const Node &collective) {
  const std::string &operation = collective.text("operation");
  return operation == "all_reduce" || operation == "broadcast";
}

std::vector<size_t> waits_before(const Graph &graph) {
  std::vector<size_t> counts(graph.size());
  size_t waits = 0;
  int64_t number = -1;
  for (Value value = 0; value < graph.size(); ++value) {
    if (graph[value].op == Op::wait) {
      const int64_t next = graph[graph[value].operands[0]].integer("number");
      require(std::exchange(number, next) < next,
              "each collective needs one wait, in the order of their numbers");
    }
    counts[value] = graph[value].op == Op::wait ? ++waits : 0;
    for (const Value operand : graph[value].operands) {
      counts[value] = std::max(counts[value], counts[operand]);
    }
  }
  return counts;
}

Shape collective_shape(const Node &collective, const Node &operand) {
  const std::string_view operation = collective_names.at(operation_of(collective));
  const int64_t ranks = collective.integer("ranks");
  combine_of(collective);
  collective.integer("number");
  for (const int64_t rank : {collective.integer("rank"), collective.integer("root")}) {
    require(rank >= 0 && rank < ranks && ranks <= 1 << 20, "a rank must be one of its ranks");
  }
  require(operation.find("reduce") == std::string_view::npos ||
              (operand.type != ElementType::boolean && !is_fp8(operand.type)),
          "it cannot combine values of that type");
  Shape shape = operand.shape;
  if (works_in_place(collective)) {
    return shape;
  }
  require(!shape.empty() && (operation == "all_gather" || always_divides(ranks, shape[0])),
          "it needs a first axis, in equal parts for the ranks");
  if (operation != "all_to_all") {
    shape[0] = operation == "all_gather" ? shape[0] * ranks : shape[0] / ranks;
  }
  return shape;
}

}  // namespace frit
