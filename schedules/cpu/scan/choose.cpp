#include "schedules/any/split_reductions.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// A line is held in the cache, and a few long ones would leave threads idle.
std::optional<Value> lower(Graph &graph, const Node &node, const Machine & /*machine*/) {
  constexpr int64_t segment = 8192;
  if (node.op != Op::scan || node.attributes.contains("segment") ||
      nominal(node.shape.back()) <= 8 * segment) {
    return std::nullopt;
  }
  return split_scan(graph, node, segment, is_float(node.type) ? ElementType::f64 : node.type);
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scan)) {
    return not_for(fusion);
  }
  return Choice{"lines in order", roofline(fusion, 0.25)};
}

}  // namespace

const KernelFamily scan_family = {.name = "scan", .choose = choose, .lower = lower};

}  // namespace frit::cpu
