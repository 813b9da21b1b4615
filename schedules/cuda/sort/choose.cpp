#include "ir/compose.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

// In shared memory, at 8 bytes each.
constexpr int64_t most_words = 8192;

// Segments are sorted a block each, and then merged in pairs until one is left.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine &machine) {
  if (node.op != Op::argsort || node.attributes.contains("segment")) {
    return std::nullopt;
  }
  const int64_t longest = at_most(node.shape.back(), int64_t{1} << 30);
  if (longest <= most_words) {
    return std::nullopt;
  }
  const auto gather = [&](Value data, Value indices) {
    return graph.add(Op::gather, {data, indices}, {{"axis", Dim(node.rank() - 1)}}, node.layer);
  };
  // A shorter segment has fewer steps, and leaves more to the merges.
  const bool is_busy = nominal(element_count(node.shape)) >= 4.0 * 4096 * machine.cores;
  int64_t segment = is_busy ? 4096 : 2048;
  Attributes attributes = node.attributes;
  attributes["segment"] = Dim(segment);
  Value keys = node.operands[0];
  Value order = graph.add(Op::argsort, {keys}, attributes, node.layer);
  Value positions = cast(graph, order, ElementType::i32, node.layer);
  attributes["merges"] = Dim(1);
  for (; segment < longest; segment *= 2) {
    keys = gather(keys, order);
    attributes["segment"] = Dim(2 * segment);
    order = graph.add(Op::argsort, {keys}, attributes, node.layer);
    positions = gather(positions, order);
  }
  return cast(graph, positions, ElementType::i64, node.layer);
}

// A merge reads each key many times, and so must not compute it.
double prologue_cost(const Graph &graph, const FusedGroup &group, const Machine &machine) {
  const Node &anchor = graph[group.anchor.value()];
  const bool computes_keys = anchor.attributes.contains("merges") &&
                             group.members.contains(view_of(graph, anchor.operands[0]).source);
  return computes_keys
             ? 2 * machine.launch_microseconds +
                   64 * nominal(element_count(anchor.shape)) / machine.bytes_per_microsecond
             : 0;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::argsort)) {
    return not_for(fusion);
  }
  const bool merges = fusion.anchor.value().attributes.contains("merges");
  return Choice{merges ? "a binary search a thread" : "a bitonic network a block",
                roofline(fusion, merges ? 1 : 0.2)};
}

}  // namespace

const KernelFamily sort_family = {
    .name = "sort", .choose = choose, .lower = lower, .prologue_cost = prologue_cost};

}  // namespace frit::cuda
