#include "schedules/cpu/tasks.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::cpu {

int pieces_a_task(const Work &work) {
  const auto over = [](int64_t whole, int64_t part) { return (whole + part - 1) / part; };
  const auto log_time_of = [&](int64_t pieces) {
    const int64_t tasks = over(work.count, pieces);
    const double usual = static_cast<double>(work.count) / static_cast<double>(tasks);
    double sum = 0;
    for (const int64_t threads : {int64_t{2}, int64_t{4}, many_threads}) {
      const auto later_rounds = static_cast<double>(over(tasks * work.sets, threads) - 1);
      // Threads seldom keep in step, so a part of one more task is waited for.
      sum += std::log(1.1 * (static_cast<double>(pieces) + work.overhead) +
                      later_rounds * (usual + work.overhead));
    }
    return sum;
  };
  int64_t best = std::min(work.count, work.most);
  for (int64_t pieces = best; pieces >= work.least; --pieces) {
    best = log_time_of(pieces) < log_time_of(best) ? pieces : best;
  }
  return static_cast<int>(best);
}

bool outgrows_cache(const Fusion &fusion, const Shape &shape) {
  return nominal(element_count(shape)) > static_cast<double>(fusion.machine->cache_bytes);
}

int burst_prefetch_distance(const Fusion &fusion) {
  return outgrows_cache(fusion, fusion.operands[0].shape) ? 1024 : 0;
}

int lanes_along(const Fusion &fusion, const Dim &extent) {
  const int wide = vector_lanes(fusion.target) * fusion.parameter("vectors", {2, 1, 4});
  return always_divides(wide, extent) || always_at_most(32 * wide, extent)
             ? wide
             : vector_lanes(fusion.target);
}

int epilogue_lanes(const Fusion &fusion, int lanes, const Dim &piece) {
  const Graph &kernel = *fusion.kernel;
  bool has_chains = false;
  for (Value value = 0; value < kernel.size(); ++value) {
    const Op op = kernel[value].op;
    has_chains |= class_of(op) == OpClass::map && info_of(op).cost >= info_of(Op::exp).cost;
  }
  for (const int vectors : {4, 3, 2}) {
    const int wide = vectors * lanes;
    if (has_chains && !fusion.target.as_cpp && always_divides(wide, piece) &&
        always_divides(wide, fusion.extents[0])) {
      return wide;
    }
  }
  return lanes;
}

int element_lanes(const Fusion &fusion) {
  return fusion.extents.empty() ? 1 : element_lanes(fusion, fusion.extents[0]);
}

int element_lanes(const Fusion &fusion, const Dim &extent) {
  auto best =
      static_cast<int>(std::bit_floor<unsigned>(at_most(extent, lanes_along(fusion, extent))));
  // Halide cannot mask a check, and so makes a ragged end an element at a time.
  const Graph &kernel = *fusion.kernel;
  const bool checks = !kernel.nodes_of(Op::gather).empty() || !kernel.nodes_of(Op::check).empty();
  if (const auto length = extent.constant(); length && checks) {
    const auto steps = [&](int lanes) { return *length / lanes + *length % lanes; };
    for (int lanes = best / 2; lanes > 1; lanes /= 2) {
      best = steps(lanes) < steps(best) ? lanes : best;
    }
  }
  return best;
}

int lanes_within(const Fusion &fusion, const Dim &extent) {
  const int least = at_most(extent.range().min, vector_lanes(fusion.target));
  return static_cast<int>(std::bit_floor<unsigned>(least));
}

}  // namespace frit::cpu
