#include "schedules/cuda/gemm/choose.h"

#include <algorithm>

#include "ir/codes.h"
#include "ir/compose.h"
#include "kernel/layout.h"
#include "kernel/strides.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cuda/gemm/align_operands.h"
#include "schedules/cuda/gemm/dequantizing_gemv.h"
#include "schedules/cuda/gemm/fold_norms.h"
#include "schedules/cuda/gemm/lower.h"
#include "schedules/cuda/gemm/pack_weights.h"
#include "schedules/cuda/gemm/strip_sums.h"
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

TensorCoreTemplate mma_gemm(const Fusion &fusion, const MatrixInstruction &instruction) {
  const ElementType operands = instruction.operands;
  const auto fills = [&](int side) {
    return fewest_tiles(fusion, side, side) >= blocks_to_fill_card &&
           !always_at_most(fusion.extents[1], side / 2);
  };
  const bool is_large = fills(128) && fusion.extents[0].range().min >= 128;
  const int rows = is_large ? 128 : fills(64) ? 64 : 32;
  const int columns = is_large ? 128 : always_at_most(fusion.extents[0], 32) ? 32 : 64;
  const Dim depth_bytes = fusion.operands[1].shape.rbegin()[1] * bytes_of(operands);
  const int stages = is_large || always_at_most(depth_bytes, 128) ? 2 : 4;
  const int stage_row_bytes = std::max(power_of_two_from(at_most(depth_bytes, 128)), 32);

  TensorCoreTemplate tiles = template_for(fusion, "MmaGemm", instruction);
  tiles.sources = {mma_source, mma_gemm_source};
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

Templates templates_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  const auto instruction = gemm_instruction(*fusion.kernel, anchor, fusion.target);
  if (!instruction) {
    return {};
  }
  if (has_codes(anchor)) {
    return dequantizing_gemv(fusion, *instruction);
  }
  const auto general = [&] { return mma_gemm(fusion, *instruction); };
  if (has_strip_sums(fusion)) {
    return with_fallback(hopper_gemm(fusion, *instruction), general);
  }
  Templates templates = is_gemm(anchor) ? gemv(fusion, *instruction) : Templates();
  // No other template takes a norm or a twin.
  if (anchor.attributes.contains("epsilon") || fusion.operands.size() > 2) {
    return !templates.empty() && templates[0].grid.suits_every_call() ? templates : Templates();
  }
  // Only this template can tell that a call has one row, which keeps float32's accuracy.
  if (instruction->arithmetic == "Tf32" && fusion.extents[1].range().min <= 1) {
    templates.push_back(mma_gemm(fusion, *instruction));
    templates.back().grid.slack = 1 - fusion.extents[1];
  }
  const Templates halo = halo_convolution(fusion, *instruction);
  std::ranges::copy(halo.empty() ? hopper_gemm(fusion, *instruction) : halo,
                    std::back_inserter(templates));
  return with_fallback(std::move(templates), general);
}

Answer choose(const Fusion &whole) {
  if (!whole.anchor || class_of(whole.anchor->op) != OpClass::contraction) {
    return not_for(whole);
  }
  const bool is_grouped = !is_gemm(*whole.anchor);
  if (is_grouped && (whole.is_users || !has_wide_groups(*whole.kernel, *whole.anchor))) {
    return "its groups are too narrow for tiles";
  }
  if (whole.anchor->attributes.contains("direct")) {
    return "it has too few filters for tiles";
  }
  const Fusion fusion = is_grouped ? by_groups(whole) : whole;
  GemmTiling tiling{.templates = templates_for(fusion)};
  if (!tiling.templates.empty()) {
    const MatrixInstruction &instruction = tiling.templates[0].instruction;
    const double rate = instruction.depth / 16.0 / instruction.passes;
    return Choice{names_of(tiling.templates), roofline(fusion, 0.85 * rate), tiling, fusion.loops};
  }
  const bool is_plain = !whole.anchor->attributes.contains("epsilon") && whole.operands.size() == 2;
  tiling.depth_share = is_plain ? share_length(fusion).value_or(0) : 0;
  tiling.is_large = fewest_tiles(fusion, 32, 64) >= blocks_to_fill_card;
  return Choice{tiling.depth_share > 0 ? "register tiles, split-K" : "register tiles",
                roofline(fusion, 0.03), tiling, fusion.loops};
}

Graph prepare(const Graph &graph, const Machine &machine, Joining joining) {
  const Graph joined = joining == Joining::never
                           ? graph
                           : fold_norms(graph, machine.target, joining == Joining::alike);
  return pack_weights(align_operands(pack_codes(joined, machine), machine.target), machine.target);
}

double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  if (class_of(anchor.op) != OpClass::contraction || anchor.attributes.contains("direct")) {
    return 0;
  }
  const std::vector<Value> copied = picks_matrices(graph, anchor) ? std::vector{anchor.operands[0]}
                                    : stages_rows(graph, anchor)  ? std::vector{anchor.operands[1]}
                                                                  : anchor.operands;
  const auto instruction = gemm_instruction(graph, anchor, machine.target);
  return scattered_reads_cost(graph, group, anchor.shape) +
         (instruction ? copying_cost(graph, group, machine, *instruction, copied) : 0);
}

// Whether the group's one matmul streams its weights past a few rows.
bool streams_weights(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const auto is_matmul = [&](const auto &member) { return graph[member.first].op == Op::matmul; };
  if (!is_hopper(machine.target) || graph[group.anchor.value()].op != Op::matmul ||
      std::ranges::count_if(group.members, is_matmul) > 1) {
    return false;
  }
  const Node &matmul = graph[group.anchor.value()];
  const auto left = static_extents(graph[matmul.operands[0]].shape);
  return runs_in_halves(matmul, matmul.type, machine.target) &&
         !matmul.attributes.contains("schedule") && left && left->size() == 2 &&
         left->at(0) <= most_streamed_rows(left->at(1)) &&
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
  const auto are_alike = [&](Value first_operand, Value second_operand) {
    return graph[first_operand].shape == graph[second_operand].shape &&
           uniform_value(graph, first_operand) == uniform_value(graph, second_operand);
  };
  const bool has_gains = one.operands.size() > codes_operand::gains;
  return one.operands[0] == other.operands[0] && one.attributes == other.attributes &&
         std::ranges::equal(one.operands, other.operands, are_alike) &&
         (!has_gains || one.operands.back() == other.operands.back());
}

bool shares_loops(const Graph &graph, const FusedGroup &first, const FusedGroup &second,
                  const Machine &machine) {
  return takes_strip_sums(graph, first, second, machine) ||
         are_twins(graph, first, second, machine);
}

}  // namespace

std::optional<MatrixInstruction> gemm_instruction(const Graph &graph, const Node &contraction,
                                                  const Target &target) {
  const auto instruction =
      instruction_for(contraction, graph[contraction.operands[0]].type, target);
  if (!instruction || contraction.attributes.contains("direct")) {
    return std::nullopt;
  }
  // Splitting operands does not pay where the time goes to starting, or to reading weights.
  constexpr int64_t fewest_products = int64_t{1} << 24;
  const Shape &shape = contraction.shape;
  const Shape &right = graph[contraction.operands[1]].shape;
  const Dim depth = contraction.op == Op::matmul ? right.rbegin()[1]
                                                 : element_count({right.begin(), right.end() - 1});
  const bool is_small = always_at_most(element_count(shape) * depth, fewest_products) ||
                        (contraction.op == Op::matmul && always_at_most(shape.rbegin()[1], 8));
  const bool keeps_registers = is_small || contraction.attributes.contains("schedule");
  return instruction->operands == ElementType::f32 && target.precision != Precision::tf32 &&
                 keeps_registers
             ? std::nullopt
             : instruction;
}

bool stages_rows(const Graph &graph, const Node &contraction) {
  if (contraction.op != Op::matmul || contraction.attributes.contains("partial")) {
    return false;
  }
  if (has_codes(contraction) || contraction.attributes.contains("wide")) {
    return has_codes(contraction);
  }
  const Value right = contraction.operands[1];
  const int depth = contraction.rank() - 2;
  return nominal(contraction.shape[depth]) <= 8 && always_divides(8, graph[right].shape[depth]) &&
         stride_along(main_address(graph, right), graph[right].shape, depth) <= 1;
}

int64_t most_streamed_rows(int64_t depth) {
  constexpr int64_t most_elements = int64_t{24} * 1024;
  return depth == 0 || depth % 8 != 0 ? 0 : std::min<int64_t>(most_elements / depth, 8);
}

bool has_wide_groups(const Graph &graph, const Node &convolution) {
  const Shape &filters = graph[convolution.operands[1]].shape;
  const Shape window = {filters.begin(), filters.end() - 2};
  const Dim &channels = filters.rbegin()[1];
  const Dim width = filters.back() / convolution.dim("groups");
  // Tiles take as long for a narrow group as for one of 8 by 8. A stencil takes longer with each
  // tap, and much longer with a line of them that it cannot unroll.
  const int fewest_pairs = !window.empty() && always_at_most(16, window.back()) ? 16
                           : always_at_most(25, element_count(window))          ? 32
                                                                                : 64;
  return always_at_most(3, min(channels, width)) && always_at_most(fewest_pairs, channels * width);
}

const KernelFamily gemm_family = {.name = "gemm",
                                  .choose = choose,
                                  .lower = lower_matmul,
                                  .prepare = prepare,
                                  .prologue_cost = prologue_cost,
                                  .looks_up = looks_up_matrices,
                                  .shares_loops = shares_loops};

}  // namespace frit::cuda
