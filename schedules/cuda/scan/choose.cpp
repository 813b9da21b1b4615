#include "schedules/cuda/scan/choose.h"

#include <fmt/core.h>

#include "kernel/strides.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

constexpr int thread_run = 8;
constexpr int64_t longest_in_thread = 16;
constexpr int64_t block_segment = int64_t{256} * thread_run;
constexpr int64_t longest_in_block = 4 * block_segment;

// No tensor has 2^31 elements, so even the totals of an open range come to fit a block.
int64_t longest_of(const Dim &length) {
  constexpr int64_t most = (int64_t{1} << 31) - 1;
  SymbolValues symbols;
  length.for_each_atom([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol) {
      symbols[atom.name] = std::min(atom.range.max, most);
    }
  });
  const bool is_open = length.range().max > most && symbols.size() == 1;
  return is_open ? length.evaluate(symbols) : length.range().max;
}

// Reduce, then scan: what is too long for a thread or a block is cut into segments.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  if (node.op != Op::scan || node.attributes.contains("segment")) {
    return std::nullopt;
  }
  const Rows rows = rows_of(graph, node);
  const bool is_in_threads =
      rows.across >= (rows.count >= 4096 ? 4 : warp_threads) && node.shape.back().constant();
  if (longest_of(node.shape.back()) <= (is_in_threads ? longest_in_thread : longest_in_block)) {
    return std::nullopt;
  }
  return split_scan(graph, node, is_in_threads ? longest_in_thread : block_segment,
                    is_half(node.type) ? ElementType::f32 : node.type);
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scan)) {
    return not_for(fusion);
  }
  const Node &scan = fusion.anchor.value();
  const Operand &operand = fusion.operands[0];
  const bool has_segments = scan.attributes.contains("segment");
  const int length =
      at_most(has_segments ? scan.dim("segment") : fusion.extents[0], longest_in_block);
  // Segments are cut for the default.
  const int most_run = std::min(fusion.parameter("share", thread_run, {16, 32, 64}),
                                has_segments ? thread_run : length);
  ScanTiling tiling{.run = length};
  if (length > longest_in_thread) {
    const int share = (length + warp_threads - 1) / warp_threads;
    tiling.run = std::min(power_of_two_from(share), most_run);
    tiling.lanes = at_most(ceil_divide(length, tiling.run * warp_threads), 32) * warp_threads;
  } else if (operand.main_address) {
    const int last = scan.rank() - 1;
    tiling.neighbours = last - fastest_axis(*operand.main_address, operand.shape).value_or(last);
  }
  // A card starts under one block a nanosecond.
  if (tiling.lanes > 1 && !fusion.is_users) {
    const double share = nominal(element_count(scan.shape)) / (32.0 * fusion.machine->cores);
    tiling.rows = std::max(static_cast<int>(std::min(share, 2048.0)) / length, 1);
  }
  if (has_segments && tiling.lanes * tiling.run != scan.integer("segment")) {
    return "its segments are not whole warps";
  }
  return Choice{fmt::format("{} threads a segment of {}", tiling.lanes, length),
                roofline(fusion, 0.7), tiling};
}

}  // namespace

const KernelFamily scan_family = {.name = "scan", .choose = choose, .lower = lower};

}  // namespace frit::cuda
