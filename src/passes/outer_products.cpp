#include "passes/outer_products.h"

#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {

Graph multiply_outer_products(const Graph &graph) {
  return rewrite(graph, [](Graph &result, const Node &node, Value) -> std::optional<Value> {
    if (node.op != Op::matmul || !node.attributes.empty() ||
        result[node.operands[0]].shape.back() != 1) {
      return std::nullopt;
    }
    std::vector<Value> factors;
    for (const int side : {0, 1}) {
      Indices indices = axes_of(node.shape);
      indices.rbegin()[side] = 0;
      factors.push_back(reindex(result, node.operands[side], node.shape, indices));
    }
    return result.add(Op::multiply, factors, {}, node.layer);
  });
}

}  // namespace frit
