#include "schedules/cpu/schedules.h"

namespace frit::cpu {
namespace {

using Halide::TailStrategy;

class AttentionSchedule {
 public:
  explicit AttentionSchedule(Group &group)
      : group_(group),
        lanes_(vector_lanes(group.target)),
        strip_(group.extents[1].range().max > lanes_ ? 2 * lanes_ : lanes_) {}

  void apply() {
    const Var d = group_.axes()[0];
    const Var query = group_.axes()[1];
    std::vector<Var> strips = group_.axes(2);
    strips.insert(strips.begin(), Var());
    group_.output.split(query, strips[0], query, strip_, TailStrategy::GuardWithIf);
    group_.output.vectorize(d, lanes_, TailStrategy::GuardWithIf).never_partition_all();
    const Var task = fuse_loops(group_.output, strips);
    group_.output.parallel(task);

    for (const char *role :
         {"queries", "scores", "peak", "weights", "block_total", "share", "attended"}) {
      across_queries(group_.func(role)).compute_at(group_.output, task);
    }
    // As many rows as leave registers for the operands.
    const int rows = lanes_ == 16 ? 8 : 6;
    tile(group_.func("scores"), group_.func("dot"), rows);
    tile(group_.func("attended"), group_.func("block_mixed"),
         always_divides(rows, group_.extents[0]) ? rows : 4);
  }

 private:
  // Gives a Func the strip's queries as unrolled vectors, innermost.
  Func across_queries(Func func) const {
    const Var query = func.args()[0];
    func.bound_extent(query, strip_).vectorize(query, lanes_).unroll(query).never_partition_all();
    if (func.has_update_definition()) {
      func.update().reorder(query, func.rvars()[0]).vectorize(query, lanes_).unroll(query);
      func.update().never_partition_all();
    }
    return func;
  }

  // Keeps `rows` of the accumulator's second axis in registers.
  void tile(Func consumer, Func accumulator, int rows) const {
    const Var tile;
    const Var row = consumer.args()[1];
    consumer.split(row, tile, row, rows, TailStrategy::RoundUp).unroll(row);
    across_queries(accumulator).compute_at(consumer, tile).unroll(accumulator.args()[1]);
    accumulator.update().reorder(accumulator.args()[0], accumulator.args()[1],
                                 accumulator.rvars()[0]);
    accumulator.update().unroll(accumulator.args()[1]);
  }

  Group &group_;
  int lanes_;
  int strip_;
};

}  // namespace

Schedule attention() {
  return {.apply = [](Group &group) { AttentionSchedule(group).apply(); }};
}

}  // namespace frit::cpu
