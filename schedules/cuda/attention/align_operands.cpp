#include "schedules/cuda/attention/align_operands.h"

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/machine.h"
#include "schedules/cuda/mma/plain_copies.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {

Graph align_attention(const Graph &graph, const Target &target) {
  // Scores enough to repay a launch.
  constexpr double many_scores = 1 << 21;
  const std::vector<bool> known = known_at_load(graph);
  PlainCopies copies(/*are_stored=*/true);
  return rewrite(graph, [&](Graph &result, Node node, Value original) -> std::optional<Value> {
    if (node.op != Op::attention || !is_hopper(target) || node.attributes.contains("schedule") ||
        !runs_in_halves(node, node.type, target) || always_at_most(node.shape.rbegin()[1], 8)) {
      return std::nullopt;
    }
    const int rows = node.rank() - 2;
    const Dim keys = result[node.operands[1]].shape[rows];
    const Dim scores = element_count({node.shape.begin(), node.shape.end() - 1}) * keys;
    for (size_t operand = 0; operand < node.operands.size() && operand < 4; ++operand) {
      Value &matrix = node.operands[operand];
      const Indices indices = view_of(result, matrix).indices;
      const bool is_matrix = varies_along(indices, rows) && varies_along(indices, rows + 1);
      const int run = piece_of(ElementType::bf16);
      if (is_matrix && element_count(result[matrix].shape).range().min > 0 &&
          (known[graph[original].operands[operand]] || nominal(scores) >= many_scores) &&
          !is_strided(result, matrix, rows, run)) {
        matrix = copies.of(result, matrix, run, node.layer);
      }
    }
    return result.add(std::move(node));
  });
}

}  // namespace frit::cuda
