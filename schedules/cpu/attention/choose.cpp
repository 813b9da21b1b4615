#include "schedules/cpu/attention/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/accesses.h"
#include "kernel/layout.h"
#include "kernel/strides.h"
#include "schedules/any/dropout_cost.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// One step of decoding has only a few heads to share out, and often those that read the same keys.
int key_parts_for(const Fusion &fusion, int key_block) {
  constexpr int64_t tasks = 3 * many_threads;
  constexpr int64_t most_parts = 8;
  const int queries =
      at_most(element_count({fusion.extents.begin() + 1, fusion.extents.end()}), tasks);
  const Dim fitting = fusion.operands[1].shape.rbegin()[1] / (int64_t{4} * key_block);
  const auto parts = static_cast<int>(
      std::bit_floor<unsigned>(at_most(fitting, std::min(tasks / queries, most_parts))));
  return parts > 1 ? fusion.parameter("key_parts", {parts, 1, 2 * parts}) : 1;
}

// How many neighbouring heads read the same keys, if the next such group's part is worth fetching
// meanwhile. Otherwise 0.
int grouped_heads_for(const Fusion &fusion, const AttentionTiling &tiling) {
  constexpr int64_t most_elements = 32768;
  const Operand &keys = fusion.operands[1];
  const int axis = static_cast<int>(keys.shape.size()) - 3;
  if (tiling.key_parts == 1 || fusion.target.as_cpp || axis < 0 || !keys.address ||
      !fusion.operands[2].address ||
      !always_at_most(keys.shape[axis + 1] * tiling.depth, most_elements * tiling.key_parts)) {
    return 0;
  }
  const auto heads = static_cast<int>(keys.shape[axis].constant().value_or(0));
  for (int count = heads; count > 1; --count) {
    Indices first = axes_of(keys.shape);
    first[axis] = first[axis] / count * count;
    if (heads % count == 0 && keys.address->substitute(first) == *keys.address) {
      return count;
    }
  }
  return 0;
}

// An element that is not a float in memory is made once a block, in vectors. So are rows that lie
// far apart, which would share a few sets of the cache.
bool is_staged(const Operand &operand) {
  const auto step = operand.step(static_cast<int>(operand.shape.size()) - 2);
  return operand.type != ElementType::f32 || !step || operand.shape.back() != *step;
}

std::string mask_varies(const Graph &kernel, const Node &attention) {
  if (attention.operands.size() <= 3) {
    return "nothing";
  }
  const Value mask = attention.operands[3];
  for (const Read &access : accesses_of(kernel, mask, axes_of(kernel[mask].shape))) {
    for (const Dim &index : access.indices) {
      if (index.uses_axis(attention.rank() - 2)) {
        return "queries";
      }
    }
  }
  return "keys";
}

// Whole vectors, and as few more keys in all the blocks as can be.
int even_key_block(const Fusion &fusion, int lanes, int most) {
  const int64_t keys = fusion.operands[1].shape.rbegin()[1].range().max;
  if (keys == 0 || keys > 4 * most) {
    return most;
  }
  return lanes * at_most(ceil_divide(ceil_divide(keys, lanes), ceil_divide(keys, most)), most);
}

AttentionTiling forward_tiling(const Fusion &fusion, int lanes, int key_block) {
  const Range queries = fusion.extents[1].range();
  // Summed across lanes, a score that overflows is NaN where a strip's is infinite. A guard makes
  // finite rows of both, so there AVX-512 changes variant where AVX2 does, and they agree.
  const bool is_guarded = fusion.anchor.value().text("masked_rows") == "guarded";
  const int few = std::min(lanes, is_guarded ? 8 : lanes) / 2;
  const Dim all = ceil_divide(fusion.extents[1], lanes);
  // Of a few vectors, strips of two would leave half of the last one empty.
  const bool suits_three =
      always_at_most(all, 9) && always_divides(3, all) && !always_divides(2, all);
  const int usual = lanes == 8 || suits_three ? 3 : 2;
  const int vectors = at_most(all, fusion.parameter("strip_vectors", {usual, 4}));
  AttentionTiling tiling{.lanes = lanes,
                         .strip = queries.max > few ? vectors * lanes : 0,
                         .key_block = key_block,
                         .tile_rows = vectors > (lanes == 8 ? 2 : 3) ? 4 : 8,
                         .few = queries.min <= few ? few : 0,
                         .key_parts = queries.max <= few ? key_parts_for(fusion, key_block) : 1,
                         .depth = at_most(fusion.operands[0].shape.back(), Range::unbounded),
                         .width = at_most(fusion.extents[0], Range::unbounded),
                         .stages_keys = is_staged(fusion.operands[1]),
                         .stages_values = is_staged(fusion.operands[2]),
                         .mask_varies = mask_varies(*fusion.kernel, fusion.anchor.value())};
  tiling.grouped_heads = grouped_heads_for(fusion, tiling);
  // That needs strips enough for every thread.
  tiling.takes_heads_in_turn = tiling.strip > 0 && (tiling.stages_keys || tiling.stages_values) &&
                               always_at_most(2 * many_threads * tiling.strip, fusion.extents[1]);
  return tiling;
}

AttentionTiling backward_tiling(const Fusion &fusion, int lanes, int key_block) {
  return {.lanes = lanes,
          .strip = lanes * at_most(ceil_divide(fusion.extents[1], lanes), 2),
          .key_block = key_block,
          .tile_rows = lanes < 16 ? 4 : 8};
}

std::string describe(const AttentionTiling &tiling) {
  return fmt::format("{}{}blocks of {} keys{}",
                     tiling.strip > 0 ? fmt::format("strips of {} queries, ", tiling.strip) : "",
                     tiling.few > 0 ? fmt::format("decode for up to {} queries, ", tiling.few) : "",
                     tiling.key_block,
                     tiling.key_parts > 1 ? fmt::format(", split-KV in {}", tiling.key_parts) : "");
}

Answer choose(const Fusion &fusion) {
  if (!fusion.anchor || class_of(fusion.anchor->op) != OpClass::attention) {
    return not_for(fusion);
  }
  const int lanes = vector_lanes(fusion.target);
  const int key_block = fusion.parameter("key_block", {64, 32, 128});
  const AttentionTiling tiling =
      fusion.has(Op::attention)
          ? forward_tiling(fusion, lanes, even_key_block(fusion, lanes, key_block))
          : backward_tiling(fusion, lanes, key_block);
  return Choice{describe(tiling), roofline(fusion, 0.7), tiling};
}

// A strip goes through its mask several times, in vectors of keys. So what of that is looked up, or
// lies along another axis, is stored first.
Value dense_along_keys(Graph &graph, Value mask, int depth = 0) {
  constexpr int deepest = 4;
  Node node = graph[mask];
  if (class_of(node.op) == OpClass::map && depth < deepest) {
    for (Value &operand : node.operands) {
      operand = dense_along_keys(graph, operand, depth + 1);
    }
    return node.operands == graph[mask].operands ? mask : graph.add(std::move(node));
  }
  const auto [source, indices] = view_of(graph, mask);
  const int keys = node.rank() - 1;
  const bool is_dense = graph[source].op != Op::gather &&
                        stride_along(main_address(graph, mask), node.shape, keys) <= 1;
  return is_dense || !varies_along(indices, keys) ? mask : stored_copy(graph, mask);
}

Graph prepare(const Graph &graph, const Machine & /*machine*/, Joining /*joining*/) {
  // Layers that share a mask then share its copy.
  std::map<Value, Value> masks;
  return rewrite(graph, [&](Graph &result, Node node, Value /*original*/) -> std::optional<Value> {
    if (node.op != Op::attention || node.operands.size() <= 3 || node.shape.rbegin()[1] == 1) {
      return std::nullopt;
    }
    Value &mask = node.operands[3];
    if (!masks.contains(mask)) {
      masks[mask] = dense_along_keys(result, mask);
    }
    mask = masks[mask];
    return result.add(std::move(node));
  });
}

}  // namespace

const KernelFamily attention_family = {.name = "attention",
                                       .choose = choose,
                                       .prepare = prepare,
                                       .prologue_cost = dropout_cost,
                                       .looks_up = looks_up_keys};

}  // namespace frit::cpu
