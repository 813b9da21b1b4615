#include "passes/decompose_attention.h"

#include "ir/rewrite.h"
#include "passes/decompose.h"

namespace frit {

Graph decompose_attention(const Graph &graph) {
  return rewrite(graph, [](Graph &result, const Node &node, Value) -> std::optional<Value> {
    if (node.op != Op::attention ||
        fits_attention_kernel(node.type, result[node.operands[0]].shape.back(),
                              node.shape.back())) {
      return std::nullopt;
    }
    return decompose(result, node);
  });
}

}  // namespace frit
