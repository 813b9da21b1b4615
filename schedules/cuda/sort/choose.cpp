#include "schedules/cuda/sort/choose.h"

#include <fmt/core.h>

#include "ir/compose.h"
#include "kernel/layout.h"
#include "schedules/cuda/sort/radix_sort.h"
#include "schedules/cuda/sort/sort_by_ranks.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

// In shared memory, at 8 bytes each.
constexpr int64_t most_words = 8192;

bool leaves_card_idle(const Node &sort, const Machine &machine) {
  return nominal(element_count(sort.shape)) < 1024.0 * machine.cores;
}

// Segments are sorted a block each, and then merged in pairs until one is left.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine &machine) {
  if (node.op != Op::argsort || node.attributes.contains("segment")) {
    return std::nullopt;
  }
  const int64_t longest = at_most(node.shape.back(), int64_t{1} << 30);
  // A card starts under one block a nanosecond.
  const ElementType type = graph[node.operands[0]].type;
  if (longest <= warp_threads && type != ElementType::f64 && type != ElementType::boolean &&
      nominal(element_count(node.shape)) >= 8192.0 * static_cast<double>(longest)) {
    return sort_by_ranks(graph, node);
  }
  // A few long rows would keep a few blocks busy for a long time.
  if (longest <= (leaves_card_idle(node, machine) ? most_words / 2 : most_words)) {
    return std::nullopt;
  }
  // A shorter segment has fewer steps, and leaves more to the merges.
  const bool is_busy = nominal(element_count(node.shape)) >= 4.0 * 4096 * machine.cores;
  int64_t segment = is_busy ? 4096 : 2048;
  // A pass of a radix sort takes about as long as two merges and a share of the segments' sorts.
  if (bytes_of(type) <= 4 && longest > segment << (2 * radix_passes(graph, node) - 1)) {
    return radix_sort(graph, node, machine);
  }
  // Each is stored, as a merge reads a key many times and positions would be gathered in a chain.
  const auto gather = [&](Value data, Value indices) {
    const Attributes along_rows = {{"axis", Dim(node.rank() - 1)}};
    return stored_copy(graph, graph.add(Op::gather, {data, indices}, along_rows, node.layer));
  };
  Attributes attributes = node.attributes;
  attributes["segment"] = Dim(segment);
  Value keys = node.operands[0];
  Value order = graph.add(Op::argsort, {keys}, attributes, node.layer);
  Value positions = stored_copy(graph, cast(graph, order, ElementType::i32, node.layer));
  attributes["merges"] = Dim(1);
  for (; segment < longest; segment *= 2) {
    keys = gather(keys, order);
    attributes["segment"] = Dim(2 * segment);
    order = graph.add(Op::argsort, {keys}, attributes, node.layer);
    positions = gather(positions, order);
  }
  // The last need not be stored.
  return cast(graph, graph[positions].operands[0], ElementType::i64, node.layer);
}

Answer choose(const Fusion &fusion) {
  if (fusion.has(Op::cumcount)) {
    const auto length = fusion.extents[0].constant();
    if (!length || *length + fusion.anchor->integer("values") > most_words) {
      return "its rows and their counts do not fit a block";
    }
    return Choice{"a warp a row, with its counts in shared memory", roofline(fusion, 0.5)};
  }
  if (!fusion.has(Op::argsort)) {
    return not_for(fusion);
  }
  const Node &sort = fusion.anchor.value();
  const ElementType type = (*fusion.kernel)[sort.operands[0]].type;
  SortTiling tiling{.is_narrow = !fusion.is_users && is_half(type)};
  if (sort.attributes.contains("merges")) {
    tiling.run = leaves_card_idle(sort, *fusion.machine) ? 2 : 8;
    return Choice{fmt::format("a search and {} steps of a merge a thread", tiling.run),
                  roofline(fusion), tiling};
  }
  const Dim length = sort.attributes.contains("segment") ? sort.dim("segment") : fusion.extents[0];
  tiling.words = std::max(power_of_two_from(at_most(length, 1 << 20)), 2);
  // A longer run takes fewer passes through shared memory, and leaves fewer threads.
  const bool is_busy = nominal(element_count(sort.shape)) >= 4096.0 * fusion.machine->cores;
  const int longest = bytes_of(type) == 8 ? 2 : is_busy ? 16 : 8;
  tiling.run = std::clamp(tiling.words / warp_threads, 2, longest);
  return Choice{fmt::format("a bitonic network a block, {} words a thread", tiling.run),
                roofline(fusion, 0.5), tiling};
}

}  // namespace

const KernelFamily sort_family = {.name = "sort", .choose = choose, .lower = lower};

}  // namespace frit::cuda
