#include <numeric>

#include "schedules/cpu/attention/choose.h"
#include "schedules/cpu/attention/schedule_gradient.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

class Strips {
 public:
  explicit Strips(AttentionTiling tiling) : tiling_(std::move(tiling)) {}

  std::map<std::string, std::string> order() const {
    return {{"strip", std::to_string(tiling_.strip)},
            {"key_block", std::to_string(tiling_.key_block)}};
  }

  void operator()(Group &group) const {
    const LoopLevel task = share_out(group);
    bound_strips(group);
    for (Func across : group.funcs("across")) {
      for_strip(across.compute_at(task).bound_extent(across.args()[2], 1));
    }
    Func merged = group.func("merged");
    for_strip(merged.compute_at(task));
    const LoopLevel block(merged, merged.rvars()[0]);

    Func tile = group.func("tile");
    for_strip(tile.compute_at(block).bound(tile.args()[1], 0, tiling_.key_block));
    const LoopLevel keys = split_rows(tile, tile);
    for (const char *role : {"dot", "gate_dot"}) {
      for (const Func &dot : group.funcs(role)) {
        keep_in_registers(dot, keys);
      }
    }
    // Whatever their type and strides, a block's keys and values are then dense floats.
    for (Func staged : group.funcs("block")) {
      staged.compute_at(block).never_partition_all();
      staged.vectorize(staged.args()[0], shortest_vector(group), TailStrategy::GuardWithIf);
    }

    if (group.anchor.value().op == Op::attention_level) {
      merged.update().reorder(merged.args()[0], merged.rvars()[0]);
      for (Func fold : {group.func("peak"), group.func("total")}) {
        fold.compute_at(block).update().reorder(fold.args()[0], fold.rvars()[0]);
        for_strip(fold);
      }
    } else {
      merged.update().reorder(merged.args()[0], merged.args()[1], merged.rvars()[0]);
      keep_in_registers(group.func("block_sum"), split_rows(merged, merged.update()));
    }
  }

 private:
  LoopLevel share_out(Group &group) const {
    const Var query = group.axes()[1];
    std::vector<Var> strips = group.axes(2);
    strips.insert(strips.begin(), Var());
    group.output.split(query, strips[0], query, tiling_.strip, TailStrategy::GuardWithIf);
    if (const int lanes = std::gcd(at_most(group.extents[0], 1 << 12), tiling_.lanes); lanes > 1) {
      group.output.vectorize(group.axes()[0], lanes);
    }
    const Var task = fuse_loops(group.output, strips);
    group.output.parallel(task).never_partition_all();
    return {group.output, task};
  }

  int shortest_vector(const Group &group) const {
    return std::max(std::gcd(at_most(group.operands[0].shape.back(), 1 << 12), tiling_.lanes), 4);
  }

  void for_strip(Func func) const {
    const Var query = func.args()[0];
    func.bound(query, 0, tiling_.strip)
        .vectorize(query, tiling_.lanes)
        .unroll(query)
        .never_partition_all();
    if (func.has_update_definition()) {
      func.update().vectorize(query, tiling_.lanes).unroll(query).never_partition_all();
    }
  }

  // Returns the loop over tiles of the second axis.
  LoopLevel split_rows(const Func &func, Halide::Stage stage) const {
    const Var tile;
    stage.split(func.args()[1], tile, func.args()[1], tiling_.tile_rows, TailStrategy::RoundUp);
    return {func, tile};
  }

  void keep_in_registers(Func sum, const LoopLevel &tile) const {
    const std::vector<Var> axes = sum.args();
    sum.compute_at(tile).bound_extent(axes[1], tiling_.tile_rows).unroll(axes[1]);
    sum.update().reorder(axes[0], axes[1], sum.rvars()[0]).unroll(axes[1]);
    for_strip(sum);
  }

  AttentionTiling tiling_;
};

}  // namespace

Schedule attention_gradient(const Group &group) {
  const Strips strips(group.tiling<AttentionTiling>());
  return {.order = strips.order(), .apply = strips};
}

}  // namespace frit::cpu
