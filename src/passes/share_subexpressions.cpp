#include "passes/share_subexpressions.h"

#include <unordered_map>

#include "ir/rewrite.h"

namespace frit {

Graph share_subexpressions(const Graph &graph) {
  std::unordered_map<std::string, Value> seen;
  return rewrite(graph, [&](Graph &result, const Node &node, Value) {
    const auto [found, is_new] = seen.try_emplace(key_of(node));
    if (is_new) {
      found->second = result.add(node);
    }
    return found->second;
  });
}

}  // namespace frit
