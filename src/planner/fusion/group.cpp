#include "planner/fusion/group.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"
#include "ir/score_ops.h"
#include "kernel/family.h"
#include "kernel/strip_sums.h"

namespace frit {
namespace {

double size_of(const Node &node) {
  return nominal(element_count(node.shape));
}

// How many times an anchor's kernel evaluates one of its operands, weighted by what that costs.
double operand_evaluations(const Graph &graph, const Node &anchor, size_t operand,
                           const Machine &machine) {
  const double size = size_of(graph[anchor.operands[operand]]);
  if (anchor.op == Op::user_stencil) {
    const Shape &repeats = anchor.dims("repeats");
    return operand < repeats.size() ? size * nominal(repeats[operand]) : size;
  }
  if (anchor.op == Op::pool) {
    return size_of(anchor) * nominal(element_count(anchor.dims("window")));
  }
  if (anchor.op == Op::argsort && bytes_of(graph[anchor.operands[0]].type) == 8) {
    return size * info_of(anchor.op).cost;  // so wide a key is read again for each comparison
  }
  const bool is_reused =
      class_of(anchor.op) == OpClass::contraction ||
      (is_score_op(anchor.op) && (operand == 1 || operand == 3 || operand == 7) &&
       is_matrix(anchor, operand)) ||
      (anchor.op == Op::attention && (operand == 1 || operand == 2));
  if (!is_reused) {
    return size;
  }
  const double columns = std::max(nominal(anchor.shape.back()), 1.0);
  const double rows = anchor.op == Op::convolution ? size_of(anchor) / columns
                                                   : nominal(anchor.shape[anchor.rank() - 2]);
  // Work in a main loop holds up its arithmetic, and keeps its loads from running ahead.
  constexpr double main_loop_penalty = 4;
  if (operand > 0) {
    return main_loop_penalty * size * std::ceil(rows / static_cast<double>(machine.block_rows));
  }
  const double patches = rows * size_of(graph[anchor.operands[1]]) / columns;
  if (anchor.op == Op::convolution && anchor.integer("groups") > 1) {
    return main_loop_penalty * patches * static_cast<double>(anchor.integer("groups"));
  }
  return main_loop_penalty * (anchor.op == Op::convolution ? patches : size) *
         std::ceil(columns / static_cast<double>(machine.block_columns));
}

// A matmul that does not lead its kernel shares no loads, and each takes as long as some additions.
double loads_an_element(const Graph &graph, const Node &node) {
  constexpr double cache_penalty = 8;
  return node.op == Op::matmul ? cache_penalty * nominal(graph[node.operands[0]].shape.back()) : 1;
}

bool is_looked_up(const Graph &graph, const FusedGroup &group, Value value,
                  const Machine &machine) {
  return graph[value].op == Op::gather && group.anchor &&
         std::ranges::any_of(machine.families, [&](const KernelFamily *family) {
           return family->looks_up != nullptr &&
                  family->looks_up(graph, graph[*group.anchor], value);
         });
}

// A value as one way of indexing needs it. Maps pass their site on, and so share their operands. So
// does a gather to the sort that gives its indices, of which it can then be the epilogue.
struct Use {
  Value value;
  int site;
  double evaluations;
  // A checked index is used twice, so each gather doubles the expressions of those within it.
  int copies = 1;
};

}  // namespace

FusedGroup trace_group(const Graph &graph, const std::vector<bool> &stored,
                       std::vector<Value> outputs, const Machine &machine, int limit) {
  FusedGroup group{.outputs = std::move(outputs)};
  std::vector<Use> pending;
  for (const Value output : group.outputs) {
    pending.push_back({output, 0, size_of(graph[output])});
  }
  std::set<std::pair<Value, int>> seen;
  int sites = 0;
  while (!pending.empty() && group.size <= limit) {
    Use use = pending.back();
    pending.pop_back();
    const bool is_read = stored[use.value] && std::ranges::count(group.outputs, use.value) == 0;
    if (!is_read && graph[use.value].op == Op::reduce) {  // it runs once, however it is needed
      use = {use.value, 0, size_of(graph[use.value])};
    }
    if (!seen.emplace(use.value, use.site).second || uniform_value(graph, use.value)) {
      continue;
    }
    const Node &node = graph[use.value];
    const bool is_gather = node.op == Op::gather;
    group.size += node.op == Op::reindex ? 0 : is_gather ? use.copies : 1;
    if (use.site != 0) {
      group.displaced.insert(use.value);
    }
    if (is_read) {
      group.reads[use.value] += use.evaluations;
      continue;
    }
    const bool is_paged = is_looked_up(graph, group, use.value, machine);
    use.evaluations = is_paged ? size_of(node) / nominal(node.shape.back()) : use.evaluations;
    group.members[use.value] += use.evaluations;
    if (is_anchor(node.op) && (!group.anchor || displaces(node, graph[*group.anchor]))) {
      group.anchor = use.value;
    }
    // What a reduction needs once a row is hoisted out of its loop.
    if (node.op == Op::reindex && group.anchor && graph[*group.anchor].op == Op::reduce &&
        node.dims("indices") == axes_of(graph[*group.anchor].shape)) {
      use.evaluations = std::min(use.evaluations, size_of(graph[*group.anchor]));
    }
    for (size_t operand = 0; operand < node.operands.size(); ++operand) {
      const double evaluations =
          is_anchor(node.op) && use.site == 0 ? operand_evaluations(graph, node, operand, machine)
          : is_paged && operand == 0          ? size_of(node)
                                              : use.evaluations * loads_an_element(graph, node);
      const bool is_in_order =
          is_gather && operand == 1 && graph[node.operands[1]].op == Op::argsort;
      const int site = class_of(node.op) == OpClass::map || is_in_order ? use.site : ++sites;
      pending.push_back(
          {node.operands[operand], site, evaluations, use.copies * (is_gather ? 2 : 1)});
    }
  }
  return group;
}

double cost_of(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  // What is read again comes from a cache, at the price of an instruction.
  double bytes = 0;
  double additions = 0;
  for (const auto &[value, evaluations] : group.reads) {
    bytes += std::min(evaluations, size_of(graph[value])) * bytes_of(graph[value].type);
    additions += evaluations;
  }
  for (const Value value : group.outputs) {
    bytes += size_of(graph[value]) * bytes_of(graph[value].type);
  }
  // So what every layer of a model needs is made once, even if it is a few numbers.
  constexpr int ops_of_a_load = 30;
  double ops = 0;
  for (const auto &[value, evaluations] : group.members) {
    const Op op = graph[value].op;
    additions += evaluations * info_of(op).cost;
    ops += op == Op::gather ? ops_of_a_load : info_of(op).cost;
  }
  double time = machine.launch_microseconds + ops * machine.op_microseconds +
                bytes / machine.bytes_per_microsecond +
                additions / machine.additions_per_microsecond;
  for (const KernelFamily *family : machine.families) {
    if (group.anchor && family->prologue_cost != nullptr) {
      time += family->prologue_cost(graph, group, machine);
    }
  }
  return time;
}

}  // namespace frit
