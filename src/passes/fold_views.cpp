#include "passes/fold_views.h"

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {

Graph fold_views(const Graph &graph) {
  return rewrite(graph, [](Graph &result, const Node &node, Value) -> std::optional<Value> {
    if (node.op != Op::reindex) {
      return std::nullopt;
    }
    return reindex(result, node.operands[0], node.shape, node.dims("indices"));
  });
}

}  // namespace frit
