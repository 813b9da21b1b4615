#include "harness/compare.h"
#include "ir/compose.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace frit::tools {
namespace {

constexpr double f32_tolerance = 1e-4;
constexpr double f16_tolerance = 1e-2;  // tf32 has as many digits
constexpr double bf16_tolerance = 5e-2;

}  // namespace

double relative_error(const Tensor &actual, const Tensor &expected) {
  if (actual == expected) {
    return 0;
  }
  // The squares of large doubles need the wider range.
  long double difference = 0;
  long double size = 0;
  for (int64_t index = 0, count = expected.size(); index < count; ++index) {
    const long double got = actual.real(index);
    const long double wanted = expected.real(index);
    if (std::isfinite(got) && std::isfinite(wanted)) {
      difference += (got - wanted) * (got - wanted);
      size += wanted * wanted;
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return difference == 0 ? 0 : static_cast<double>(std::sqrt(difference / size));
}

bool has_nan(const Tensor &tensor) {
  for (int64_t index = 0, count = tensor.size(); index < count; ++index) {
    if (std::isnan(tensor.real(index))) {
      return true;
    }
  }
  return false;
}

double requantizing_tolerance(const Graph &graph) {
  const std::vector<bool> known = known_at_load(graph);
  double tolerance = 0;
  for (const Value cast : graph.nodes_of(Op::cast)) {
    const Node &node = graph[cast];
    const Node &operand = graph[node.operands[0]];
    if (!known[cast] && bytes_of(node.type) == 1 && node.type != ElementType::boolean &&
        (is_float(operand.type) || operand.op == Op::bitcast)) {
      tolerance = std::max(tolerance, is_fp8(node.type) ? 0.2 : 0.1);
    }
  }
  return tolerance;
}

double tolerance_of(const Graph &graph, Precision precision) {
  const auto has = [&](ElementType type) {
    bool found = stored_type(precision) == type;
    for (Value value = 0; value < graph.size(); ++value) {
      found = found || graph[value].type == type;
    }
    return found;
  };
  if (has(ElementType::bf16)) {
    return bf16_tolerance;
  }
  return has(ElementType::f16) || precision == Precision::tf32 ? f16_tolerance : f32_tolerance;
}

}  // namespace frit::tools
