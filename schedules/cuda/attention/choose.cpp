#include "ir/compose.h"
#include "ir/score_ops.h"
#include "schedules/any/dropout_cost.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cuda/attention/align_operands.h"
#include "schedules/cuda/attention/bound_keys.h"
#include "schedules/cuda/attention/dense_rows.h"
#include "schedules/cuda/attention/summarise_masks.h"
#include "schedules/cuda/attention/templates.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

// No causal query sees a key past the last query, and split-KV would share those out too.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  if (node.op != Op::attention || node.integer("causal") != 1 || node.operands.size() > 4) {
    return std::nullopt;
  }
  const int keys = node.rank() - 2;
  const Dim &queries = node.shape[keys];
  if (!always_at_most(queries + 1, graph[node.operands[1]].shape[keys])) {
    return std::nullopt;
  }
  Node shorter = node;
  for (size_t operand = 1; operand < node.operands.size(); ++operand) {
    shorter.operands[operand] =
        slice(graph, node.operands[operand], operand < 3 ? keys : keys + 1, 0, queries);
  }
  return graph.add(std::move(shorter));
}

Graph prepare(const Graph &graph, const Machine &machine, Joining /*joining*/) {
  return summarise_masks(bound_keys(align_attention(graph, machine.target), machine.target),
                         machine.target);
}

double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  if (class_of(anchor.op) != OpClass::attention) {
    return 0;
  }
  // Threads stage a few queries anyway, and their mask.
  const bool has_few_queries = nominal(graph[anchor.operands[0]].shape.rbegin()[1]) <= 8;
  std::vector<Value> copied;
  for (size_t operand = 0; operand < anchor.operands.size(); ++operand) {
    const bool is_paged = anchor.op == Op::attention && anchor.shape.rbegin()[1] == 1 &&
                          row_gather_behind(graph, anchor.operands[operand]);
    if (is_score_op(anchor.op)
            ? is_matrix(anchor, operand)
            : operand < 4 && !is_paged && (!has_few_queries || (operand != 0 && operand != 3))) {
      copied.push_back(anchor.operands[operand]);
    }
  }
  const auto instruction = instruction_for(anchor, graph[anchor.operands[0]].type, machine.target);
  const bool has_tma = instruction && is_half(instruction->operands);
  const bool has_mask = anchor.op == Op::attention && anchor.operands.size() > 3;
  return dropout_cost(graph, group, machine) +
         (has_mask ? scattered_reads_cost(graph, group, graph[anchor.operands[3]].shape) : 0) +
         (has_tma ? copying_cost(graph, group, machine, *instruction, copied) : 0);
}

// None for a backward pass in float32.
Templates templates_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  if (anchor.op == Op::attention) {
    return attention_templates(fusion, instruction_for(anchor, anchor.type, fusion.target).value());
  }
  // A level is float32 whatever its operands are.
  const bool has_own_type =
      anchor.op == Op::attention_level && fusion.operands[0].type == fusion.operands[1].type;
  const auto instruction =
      instruction_for(anchor, has_own_type ? fusion.operands[0].type : anchor.type, fusion.target);
  return instruction && is_half(instruction->operands) ? score_op_templates(fusion, *instruction)
                                                       : Templates();
}

Answer choose(const Fusion &fusion) {
  if (!fusion.anchor || class_of(fusion.anchor->op) != OpClass::attention) {
    return not_for(fusion);
  }
  const Templates templates = templates_for(fusion);
  return templates.empty() ? Choice{"scores in shared memory", roofline(fusion, 0.01), templates}
                           : Choice{names_of(templates), roofline(fusion, 0.7), templates};
}

}  // namespace

const KernelFamily attention_family = {.name = "attention",
                                       .choose = choose,
                                       .lower = lower,
                                       .prepare = prepare,
                                       .prologue_cost = prologue_cost,
                                       .looks_up = looks_up_keys};

}  // namespace frit::cuda
