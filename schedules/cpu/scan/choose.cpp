#include "schedules/cpu/scan/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "kernel/strides.h"
#include "schedules/any/element_order.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cpu/tasks.h"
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

// Each step of a masked vector would wait for the store of the one before. So a few rows are one
// vector, whatever their number.
int lanes_across(const Fusion &fusion, const Dim &rows) {
  const int lanes = lanes_within(fusion, rows);
  const int64_t count = rows.constant().value_or(0);
  return count > 0 && count % lanes != 0 && count < 3 * lanes ? static_cast<int>(count) : lanes;
}

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scan)) {
    return not_for(fusion);
  }
  const Operand &operand = fusion.operands[0];
  const int last = static_cast<int>(operand.shape.size()) - 1;
  Choice in_order = {"lines in order", roofline(fusion, 0.25), ScanTiling{}};
  if (fusion.is_users || fusion.target.as_cpp || !operand.main_address) {
    return in_order;
  }
  const int axis = fastest_axis(*operand.main_address, operand.shape).value_or(last);
  if (const int lanes = axis == last ? 1 : lanes_across(fusion, operand.shape[axis]); lanes >= 4) {
    // Whole lines of the cache, and more of them while the running totals fit in L2.
    const int length = at_most(operand.shape[last], Range::unbounded >> 40);
    const int block =
        lanes * at_most(operand.shape[axis] / lanes, 4 * task_elements / length / lanes);
    const Loops loops = beside_innermost(fusion.loops, axis);
    return Choice{fmt::format("a row a lane, {} at a time", block), roofline(fusion, 0.5),
                  ScanTiling{ScanTiling::Kind::across, lanes, block}, loops, loops};
  }
  // In another order, a product could overflow before it meets a 0.
  if (fusion.anchor.value().text("combine") == "multiply") {
    return in_order;
  }
  const int width = always_at_most(operand.shape[last], 16) ? at_most(operand.shape[last], 16) : 8;
  return Choice{"lines in vectors", roofline(fusion, 0.5),
                ScanTiling{ScanTiling::Kind::in_vectors,
                           static_cast<int>(std::bit_ceil<unsigned>(std::max(width, 2)))}};
}

}  // namespace

const KernelFamily scan_family = {.name = "scan", .choose = choose, .lower = lower};

}  // namespace frit::cpu
