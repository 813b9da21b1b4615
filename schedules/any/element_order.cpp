#include "schedules/any/element_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "kernel/element_loops.h"
#include "kernel/machine.h"
#include "kernel/strides.h"

namespace frit {
namespace {

// Up to this stride, the neighbours that one load skips are read by the next.
constexpr double nearly_dense = 4;

std::vector<int> positions_of(const Loops &loops) {
  std::vector<int> positions(loops.extents.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

}  // namespace

std::vector<Dim> large_addresses(const Graph &kernel) {
  return index_expressions(kernel, /*least=*/0.2);
}

Loops in_result_order(const Graph &kernel, const Loops &loops) {
  const Dim address = large_addresses(kernel)[0].substitute(loops.indices);
  std::vector<int> order = positions_of(loops);
  std::vector<double> strides;
  for (const int loop : order) {
    const double stride = stride_along(address, loops.extents, loop);
    strides.push_back(stride == 0 ? HUGE_VAL : stride);
  }
  std::ranges::sort(order, {}, [&](int loop) { return std::pair(-strides[loop], loop); });
  return std::ranges::is_sorted(order)
             ? loops
             : all_merged(kernel, reordered(loops, order), order.size(), index_expressions(kernel));
}

std::optional<int> transposed_loop(const Graph &kernel, const Loops &loops) {
  const std::vector<Dim> addresses = large_addresses(kernel);
  const int innermost = static_cast<int>(loops.extents.size()) - 1;
  for (const Dim &expression : addresses | std::views::drop(kernel.outputs.size())) {
    const Dim address = expression.substitute(loops.indices);
    const auto loop = fastest_axis(address, loops.extents);
    // The L1 cache turns a small matrix as well as a tile would.
    if (loop && nominal(loops.extents[*loop] * loops.extents.back()) > 256 &&
        stride_along(address, loops.extents, *loop) <= 1 &&
        stride_along(address, loops.extents, innermost) > nearly_dense) {
      return loop;
    }
  }
  return std::nullopt;
}

Loops beside_innermost(const Loops &loops, int loop) {
  std::vector<int> order = positions_of(loops);
  std::rotate(order.begin() + loop, order.begin() + loop + 1, order.end() - 1);
  return reordered(loops, order);
}

bool is_transposed(const Dim &address, const Shape &extents) {
  const int last = static_cast<int>(extents.size()) - 1;
  const double down = stride_along(address, extents, last - 1);
  return down > 0 && down <= 1 && stride_along(address, extents, last) > nearly_dense;
}

}  // namespace frit
