#include <algorithm>
#include <bit>
#include <numeric>

#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

// A vector of filters should read one channel, or a run of channels.
int lanes_for(const Group &group) {
  const int filters = at_most(group.extents[0], Range::unbounded);
  const int lanes =
      static_cast<int>(std::bit_floor<unsigned>(at_most(filters, vector_lanes(group.target))));
  const int shared = std::gcd(filters / group.anchor.value().integer("groups"), lanes);
  return shared >= 4 ? shared : lanes;
}

// As many pixels as hide the latency of their sums, and best a number that divides the line.
int pixels_for(int width) {
  for (const int pixels : {8, 7, 6, 5, 4}) {
    if (width % pixels == 0) {
      return pixels;
    }
  }
  return std::min(width, 7);
}

// A small image has too few lines to share out, and the products beside it share out their
// columns. So it is cut into blocks of filters, of this many, or else 0.
int filter_block_for(const Group &group, int lanes) {
  const Dim &filters = group.extents[0];
  if (!always_at_most(group.extents[1], 128)) {
    return 0;
  }
  for (const int vectors : {4, 3, 2}) {
    if (always_divides(int64_t{vectors} * lanes, filters)) {
      return vectors * lanes;
    }
  }
  return 0;
}

// Of a convolution whose lines have a fixed length: a few pixels by a vector of filters.
void schedule_groups(Group &group) {
  const int width = at_most(group.anchor.value().shape.rbegin()[1], Range::unbounded);
  const int filters = at_most(group.extents[0], Range::unbounded);
  const int lanes = lanes_for(group);
  const int pixels = pixels_for(width);

  const int filter_block = filter_block_for(group, lanes);
  const int block_width = filter_block == 0 ? filters : filter_block;

  const Var line;
  const Var block;
  const std::vector<Var> axes = group.axes();
  group.output.tile(axes[0], axes[1], block, line, axes[0], axes[1], block_width, width,
                    TailStrategy::GuardWithIf);
  group.output.reorder(line, block).vectorize(axes[0], lanes, TailStrategy::GuardWithIf);
  const Var step =
      parallelize(group.output, {line, block}, task_elements / 2 / block_width / width);

  Func lines = group.func("lines");
  const Var filter = lines.args()[0];
  const Var x = lines.args()[1];
  const Var vector;
  const Var tile;
  lines.compute_at(group.output, step).bound_extent(lines.args()[2], 1);
  lines.bound_extent(filter, block_width).bound(x, 0, width);
  lines.tile(filter, x, vector, tile, filter, x, lanes, pixels, TailStrategy::ShiftInwards);
  lines.vectorize(filter).unroll(x).never_partition_all();

  // Neighbouring pixels share their loads, once the taps along the line are unrolled.
  Func sum = group.func("sum");
  const RVar along = sum.rvars()[0];
  sum.compute_at(lines, vector).vectorize(filter).unroll(x);
  sum.update().reorder(filter, x, along, sum.rvars()[1], sum.rvars()[2]);
  sum.update().vectorize(filter).unroll(x).never_partition_all();
  if (always_at_most(group.window.back(), 11)) {
    sum.update().unroll(along);
  }
}

void schedule_pool(const Group &group) {
  const int taps = at_most(element_count(group.anchor.value().dims("window")), task_elements);
  const Var lane = vectorize_elements(group, taps);
  if (taps <= 25) {
    // Unrolled, the taps' addresses are worked out once for all the channels.
    Func total = group.func("total").compute_at(group.output, lane);
    for (const RVar &tap : total.rvars()) {
      total.update().unroll(tap);
    }
  }
}

void schedule_any_lines(const Group &group) {
  vectorize_elements(group, at_most(group.operands[1].shape[0], task_elements));
}

}  // namespace

Schedule stencil_schedule(const Group &group) {
  if (group.has(Op::pool)) {
    return {.apply = schedule_pool};
  }
  if (group.anchor.value().shape.rbegin()[1].constant() > 0) {
    return {.apply = schedule_groups};
  }
  return {.apply = schedule_any_lines};
}

}  // namespace frit::cpu
