#include <fmt/core.h>

#include "schedules/any/split_reductions.h"
#include "schedules/cpu/gemm/pack_weights.h"
#include "schedules/cpu/gemm/register_tile.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// A very deep product with few results would run on one thread, and sum in one long chain.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  constexpr int64_t share = 4096;
  if (node.op != Op::matmul || !node.attributes.empty()) {
    return std::nullopt;
  }
  const int64_t depth = graph[node.operands[0]].shape.back().constant().value_or(0);
  const bool has_few_results = nominal(element_count(node.shape)) <= 2 * share;
  return depth >= 8 * share && has_few_results
             ? std::optional(split_depth(graph, node, depth / share))
             : std::nullopt;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.anchor || class_of(fusion.anchor->op) != OpClass::contraction) {
    return not_for(fusion);
  }
  if (!is_matrix_product(*fusion.anchor)) {
    return "its groups share no patch";
  }
  const RegisterTile tile = register_tile(fusion.target, fusion.extents[0]);
  const bool is_winograd = fusion.anchor->attributes.contains("winograd");
  return Choice{
      fmt::format("{}panels of {} columns", is_winograd ? "Winograd on " : "", tile.columns),
      roofline(fusion, is_winograd ? 1 : 0.85)};
}

}  // namespace

const KernelFamily gemm_family = {
    .name = "gemm", .choose = choose, .lower = lower, .prepare = pack_weights};

}  // namespace frit::cpu
