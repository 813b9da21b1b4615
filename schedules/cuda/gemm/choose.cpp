#include "schedules/cuda/gemm/choose.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/gemm/align_operands.h"
#include "schedules/cuda/gemm/fold_norms.h"
#include "schedules/cuda/gemm/pack_weights.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

// About as many blocks as a large card runs at once. Below it, smaller tiles finish sooner.
constexpr int64_t blocks_to_fill_card = 128;

// How many tiles the product has when its symbols are small, which is when latency matters.
int64_t fewest_tiles(const Fusion &fusion, int rows, int columns) {
  return (ceil_divide(fusion.extents[0], columns) * count_strips(fusion, rows)).range().min;
}

// The length of equal shares of the depth, if the product has too few tiles to fill the card.
std::optional<int> share_length(const Fusion &fusion) {
  const auto depth = fusion.operands[1].shape.rbegin()[1].constant();
  const int64_t most_tiles = count_strips(fusion, 32).range().max;
  if (!depth || *depth < 32 || most_tiles >= blocks_to_fill_card ||
      most_tiles * ceil_divide(fusion.extents[0], 64).range().min >= blocks_to_fill_card) {
    return std::nullopt;
  }
  const int64_t units = *depth / vector_length(depth_run(fusion), 4);
  int64_t shares = std::min<int64_t>(units, 32);
  while (units % shares != 0) {
    --shares;
  }
  return shares < 4 ? std::nullopt : std::optional(static_cast<int>(*depth / shares));
}

TensorCoreTemplate mma_product(const Fusion &fusion, ElementType operands) {
  const bool is_large =
      fewest_tiles(fusion, 128, 128) >= blocks_to_fill_card && fusion.extents[0].range().min >= 128;
  const int rows = is_large ? 128 : fewest_tiles(fusion, 64, 64) >= blocks_to_fill_card ? 64 : 32;
  const int columns = is_large ? 128 : always_at_most(fusion.extents[0], 32) ? 32 : 64;
  const int stages = is_large ? 2 : 4;
  constexpr int stage_row_bytes = 128;

  TensorCoreTemplate tiles = template_for(fusion, "MatrixProduct", operands);
  tiles.sources = {mma_source, matrix_product_source};
  tiles.constants = {{"tile_rows", rows},
                     {"tile_columns", columns},
                     {"tile_depth", stage_row_bytes / bytes_of(operands)},
                     {"warp_rows", rows / 2},
                     {"warp_columns", 32},
                     {"stages", stages}};
  const int lanes = vector_length(depth_run(fusion), 16 / bytes_of(operands));
  tiles.copied = {{"left", lanes}, {"right", lanes}};
  tiles.grid = {.blocks = ceil_divide(fusion.extents[0], columns) * count_strips(fusion, rows),
                .threads = {2 * columns / 32 * warp_threads, 1, 1},
                .shared_bytes = std::max(stages * operand_bytes(rows + columns, stage_row_bytes),
                                         result_bytes(rows, columns))};
  return tiles;
}

// None where the precision has no tensor cores.
Templates templates_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  const auto operands =
      tensor_core_operands((*fusion.kernel)[anchor.operands[0]].type, fusion.target);
  if (!operands) {
    return {};
  }
  Templates templates = is_gemm(anchor) ? few_rows(fusion, *operands) : Templates();
  // No other template takes a norm or a twin.
  if (anchor.attributes.contains("epsilon") || fusion.operands.size() > 2) {
    return !templates.empty() && templates[0].grid.suits_every_call() ? templates : Templates();
  }
  std::ranges::move(hopper_product(fusion, *operands), std::back_inserter(templates));
  return with_fallback(std::move(templates), [&] { return mma_product(fusion, *operands); });
}

// A grouped convolution, with its groups as the batch.
Fusion by_groups(Fusion fusion) {
  const Dim groups = fusion.anchor.value().dim("groups");
  const Shape extents = {groups, fusion.loops.extents[0], fusion.loops.extents[1] / groups};
  const Indices axes = axes_of(extents);
  fusion.loops = {extents,
                  substitute(fusion.loops.indices, {axes[1], axes[0] * extents[2] + axes[2]})};
  fusion.extents = {extents.rbegin(), extents.rend()};
  return fusion;
}

Answer choose(const Fusion &whole) {
  if (!whole.anchor || class_of(whole.anchor->op) != OpClass::contraction) {
    return not_for(whole);
  }
  const bool is_grouped = !is_gemm(*whole.anchor);
  if (is_grouped && (whole.is_users || !has_wide_groups(*whole.kernel, *whole.anchor))) {
    return "its groups are too narrow for tiles";
  }
  const Fusion fusion = is_grouped ? by_groups(whole) : whole;
  GemmTiling tiling{.templates = templates_for(fusion)};
  if (!tiling.templates.empty()) {
    return Choice{names_of(tiling.templates), roofline(fusion, 0.85), tiling, fusion.loops};
  }
  const bool is_plain = !whole.anchor->attributes.contains("epsilon") && whole.operands.size() == 2;
  tiling.depth_share = is_plain ? share_length(fusion).value_or(0) : 0;
  tiling.is_large = fewest_tiles(fusion, 32, 64) >= blocks_to_fill_card;
  return Choice{tiling.depth_share > 0 ? "register tiles, split-K" : "register tiles",
                roofline(fusion, 0.03), tiling, fusion.loops};
}

// A cluster splits a depth eight ways at most, which is too few where tiles are few.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine &machine) {
  constexpr int64_t least_share = 1024;
  if (node.op != Op::matmul || !node.attributes.empty()) {
    return std::nullopt;
  }
  const int64_t depth = graph[node.operands[0]].shape.back().constant().value_or(0);
  const Dim &rows = node.shape.rbegin()[1];
  const Dim batches = element_count({node.shape.begin(), node.shape.end() - 2});
  const double tiles =
      nominal(batches * ceil_divide(rows, 128) * ceil_divide(node.shape.back(), 64));
  const auto parts = static_cast<int64_t>(
      std::min(machine.cores / std::max(tiles, 1.0), static_cast<double>(depth) / least_share));
  const bool pays = parts >= 4 && depth >= 8 * least_share && static_extents(node.shape) &&
                    (depth >= 64 * least_share || !always_at_most(rows, 64));
  return pays ? std::optional(split_depth(graph, node, parts)) : std::nullopt;
}

Graph prepare(const Graph &graph, const Machine &machine, bool may_join_layers) {
  const Graph joined = may_join_layers ? fold_norms(graph, machine.target) : graph;
  return pack_weights(align_operands(joined, machine.target), machine.target);
}

// An epilogue has few threads, which would wait in turn for each element that they gather.
double scattered_reads_cost(const Graph &graph, const FusedGroup &group) {
  constexpr double elements_a_microsecond = 1e5;
  const double results = nominal(element_count(graph[group.anchor.value()].shape));
  for (const auto &[value, evaluations] : group.members) {
    const Node &node = graph[value];
    if (node.op == Op::gather && evaluations >= results &&
        varies_along(view_of(graph, node.operands[1]).indices, node.rank() - 1)) {
      return results / elements_a_microsecond;
    }
  }
  return 0;
}

double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  if (class_of(anchor.op) != OpClass::contraction || anchor.attributes.contains("direct")) {
    return 0;
  }
  // Threads stage a few rows anyway, and only the other operand is large.
  const bool has_few_rows =
      anchor.op == Op::matmul && nominal(graph[anchor.operands[0]].shape.rbegin()[1]) <= 8;
  return scattered_reads_cost(graph, group) +
         copying_cost(graph, group, machine,
                      has_few_rows ? std::vector{anchor.operands[1]} : anchor.operands);
}

// Whether the group's one matmul streams its weights past a few rows.
bool streams_weights(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const auto is_matmul = [&](const auto &member) { return graph[member.first].op == Op::matmul; };
  if (!is_hopper(machine.target) || graph[group.anchor.value()].op != Op::matmul ||
      std::ranges::count_if(group.members, is_matmul) > 1) {
    return false;
  }
  const Node &matmul = graph[group.anchor.value()];
  const auto type = tensor_core_operands(matmul.type, machine.target);
  const auto left = static_extents(graph[matmul.operands[0]].shape);
  return type && is_half(*type) && !matmul.attributes.contains("schedule") && left &&
         left->size() == 2 && left->at(0) <= most_streamed_rows(left->at(1)) &&
         graph[view_of(graph, matmul.operands[1]).source].op == Op::weight;
}

// Matmuls of the same few rows, by weights of one shape, stream those in one kernel.
bool are_twins(const Graph &graph, const FusedGroup &first, const FusedGroup &second,
               const Machine &machine) {
  if (!streams_weights(graph, first, machine) || !streams_weights(graph, second, machine)) {
    return false;
  }
  const Node &one = graph[first.anchor.value()];
  const Node &other = graph[second.anchor.value()];
  return one.operands[0] == other.operands[0] && one.shape == other.shape &&
         one.attributes == other.attributes;
}

}  // namespace

int64_t most_streamed_rows(int64_t depth) {
  constexpr int64_t most_elements = int64_t{24} * 1024;
  return depth == 0 || depth % 8 != 0 ? 0 : std::min<int64_t>(most_elements / depth, 8);
}

bool has_wide_groups(const Graph &graph, const Node &convolution) {
  constexpr int narrowest = 8;
  const Shape &filters = graph[convolution.operands[1]].shape;
  return always_at_most(narrowest, filters.rbegin()[1]) &&
         always_at_most(narrowest * convolution.dim("groups"), filters.back());
}

const KernelFamily gemm_family = {.name = "gemm",
                                  .choose = choose,
                                  .lower = lower,
                                  .prepare = prepare,
                                  .prologue_cost = prologue_cost,
                                  .shares_loops = are_twins};

}  // namespace frit::cuda
