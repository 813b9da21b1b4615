#include "schedules/cuda/gemm/fold_norms.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/codes.h"
#include "ir/compose.h"
#include "ir/rewrite.h"
#include "schedules/cuda/gemm/choose.h"

namespace frit::cuda {
namespace {

// A matmul's left operand as the product of a norm and some scales, each a view over its axes.
struct NormedRows {
  View norm;
  std::vector<View> scales;
};

std::optional<NormedRows> find_norm(const Graph &graph, Value left, const std::set<Value> &known) {
  NormedRows found = {{left, axes_of(graph[left].shape)}};
  auto &[value, indices] = found.norm;
  const auto is_known = [&](Value operand) {
    return known.contains(view_of(graph, operand).source);
  };
  while (graph[value].op != Op::rms_norm) {
    const Node &node = graph[value];
    if (node.op == Op::reindex) {
      indices = substitute(node.dims("indices"), indices);
    } else if (node.op == Op::multiply &&
               is_known(node.operands[0]) != is_known(node.operands[1])) {
      const size_t scale = is_known(node.operands[0]) ? 0 : 1;
      const View view = view_of(graph, node.operands[scale]);
      found.scales.push_back({view.source, substitute(view.indices, indices)});
      value = node.operands[1 - scale];
      continue;
    } else if (node.op != Op::cast || !is_float(graph[node.operands[0]].type)) {
      return std::nullopt;
    }
    value = node.operands[0];
  }
  const Shape &rows = graph[left].shape;
  const bool is_along_rows =
      graph[value].shape.back() == rows[1] && indices.back() == axes_of(rows)[1] &&
      !varies_along({indices.begin(), indices.end() - 1}, 1) &&
      std::ranges::none_of(found.scales,
                           [](const View &scale) { return varies_along(scale.indices, 0); });
  return is_along_rows ? std::optional(found) : std::nullopt;
}

// The row is rounded before its norm now, and float16 may lack the range for that.
bool fits(const Graph &graph, Value row, ElementType operands) {
  const Node &node = graph[view_of(graph, row).source];
  return operands == ElementType::bf16 || node.type == operands ||
         (node.op == Op::cast && graph[node.operands[0]].type == operands);
}

bool has_few_rows(const Graph &graph, const Node &matmul) {
  const auto extents = static_extents(graph[matmul.operands[0]].shape);
  return matmul.rank() == 2 && extents && extents->at(0) > 0 && matmul.shape[1] != 0 &&
         extents->at(0) <= most_streamed_rows(extents->at(1));
}

// Quantised weights cannot take the scales, so those become an operand.
void take_scales(Graph &graph, Node &matmul, const NormedRows &found) {
  const Dim depth = graph[matmul.operands[0]].shape[1];
  if (has_codes(matmul)) {
    matmul.operands.push_back(filled(graph, ElementType::f32, {1, depth}, 1));
  }
  Value &scaled = matmul.operands.back();
  const Node right = graph[scaled];
  const Dim step = axes_of(right.shape)[has_codes(matmul) ? 1 : 0];
  for (const auto &[source, indices] : found.scales) {
    const Value scale = reindex(graph, source, right.shape, substitute(indices, {0, step}));
    scaled = graph.add(Op::multiply, {scaled, cast(graph, scale, right.type)}, {},
                       graph[found.norm.source].layer);
  }
}

// Matmuls that shared their rows still do: `plain_rows` has those that lost their scales or norm.
Value joined(Graph &graph, Node matmul, const NormedRows &found, bool takes_norm,
             std::map<Value, Value> &plain_rows) {
  const Node norm = graph[found.norm.source];
  const Shape left = graph[matmul.operands[0]].shape;
  const Value source = takes_norm ? norm.operands[0] : found.norm.source;
  const Value rows = reindex(graph, cast(graph, source, matmul.type), left, found.norm.indices);
  matmul.operands[0] = plain_rows.emplace(matmul.operands[0], rows).first->second;
  take_scales(graph, matmul, found);
  if (takes_norm) {
    matmul.attributes["epsilon"] = norm.real("epsilon");
  }
  return graph.add(std::move(matmul));
}

}  // namespace

Graph fold_norms(const Graph &graph, const Target &target, bool shares_weights) {
  const std::vector<bool> was_known = known_at_load(graph);
  std::set<Value> known;
  std::map<Value, Value> plain_rows;
  return rewrite(
      graph, [&](Graph &result, const Node &node, Value original) -> std::optional<Value> {
        if (was_known[original]) {
          known.insert(result.size());
          return std::nullopt;
        }
        if (node.op != Op::matmul || node.rank() != 2 || node.attributes.contains("epsilon") ||
            !known.contains(node.operands[1])) {
          return std::nullopt;
        }
        const auto instruction = instruction_for(node, node.type, target);
        const auto found = find_norm(result, node.operands[0], known);
        if (!instruction || !is_half(instruction->operands) || !found ||
            !fits(result, result[found->norm.source].operands[0], instruction->operands)) {
          return std::nullopt;
        }
        const bool takes_norm = has_few_rows(result, node);
        return takes_norm || (shares_weights && !has_codes(node))
                   ? std::optional(joined(result, node, *found, takes_norm, plain_rows))
                   : std::nullopt;
      });
}

}  // namespace frit::cuda
