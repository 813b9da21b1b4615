#include "passes/rebuilder.h"

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit::inline matching {

Rebuilder::Rebuilder(const Graph &old) : old_(old), values_(old.size(), missing) {}

void Rebuilder::copy(Value old) {
  const Node node = with_operands(old_[old], values_);
  // The operand of a view may have become a view.
  values_[old] = node.op == Op::reindex
                     ? reindex(graph, node.operands[0], node.shape, node.dims("indices"))
                     : graph.add(node);
}

Graph Rebuilder::finish() {
  copy_results(old_, graph, values_);
  return remove_dead_code(graph);
}

Graph replace_matches(const Graph &graph, const Replacer &replacer) {
  Rebuilder rebuilder(graph);
  for (Value value = 0; value < graph.size(); ++value) {
    if (const auto replacement = replacer(rebuilder, value)) {
      rebuilder.replace(value, *replacement);
    } else {
      rebuilder.copy(value);
    }
  }
  return rebuilder.finish();
}

Readers::Readers(const Graph &graph) : users_(graph.users()), is_result_(graph.size()) {
  for (const Value result : graph.results()) {
    is_result_[result] = true;
  }
}

std::optional<Value> Readers::only(Value value) const {
  const bool single = users_[value].size() == 1 && !is_result_[value];
  return single ? std::optional(users_[value][0]) : std::nullopt;
}

}  // namespace frit::inline matching
