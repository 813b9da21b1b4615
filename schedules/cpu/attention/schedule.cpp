#include <algorithm>
#include <optional>

#include "schedules/cpu/attention/choose.h"
#include "schedules/cpu/attention/schedule_gradient.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

// What the two variants of `generator.cpp` share.
class Variant {
 protected:
  Variant(const Group &group, const AttentionTiling &tiling, std::string name,
          const LoopLevel &strip)
      : group_(group), tiling_(tiling), name_(std::move(name)), strip_(strip) {}

  Func func(const std::string &role) const { return group_.func(name_ + role); }
  std::vector<Func> funcs(const std::string &role) const { return group_.funcs(name_ + role); }

  const LoopLevel &strip() const { return strip_; }

  void place(Func whole, int queries) const {
    const Var strip = whole.args()[whole.dimensions() - group_.extents.size() + 1];
    whole.compute_at(strip_).bound(whole.args()[0], 0, queries).bound_extent(strip, 1);
  }

  void place(int queries) const {
    for (Func found : funcs("found")) {
      const Var lane = found.args()[0];
      found.compute_at(strip_).vectorize(lane).update().reorder(lane, found.rvars()[0]);
      found.update().vectorize(lane).never_partition_all();
    }
    for (Func any : funcs("any")) {
      any.compute_at(strip_).update().unroll(any.rvars()[0]);
    }
    for (const char *role : {"scores", "peaks", "peak", "mixed", "share"}) {
      place(func(role), queries);
    }
    Func mixed = func("mixed");
    mixed.update().reorder(mixed.args()[0], mixed.args()[1], mixed.rvars()[0]);
    Func peaks = func("peaks");
    peaks.update().reorder(peaks.args()[0], peaks.args()[1], peaks.rvars()[0]);
    for (const char *role : {"weights", "block_total"}) {
      func(role).compute_at(mixed, mixed.rvars()[0]).bound(func(role).args()[0], 0, queries);
    }
    for (const char *role : {"scores", "weights"}) {
      func(role).bound(func(role).args()[1], 0, tiling_.key_block).never_partition_all();
    }
  }

  const Group &group_;
  AttentionTiling tiling_;

 private:
  std::string name_;
  LoopLevel strip_;
};

class StripVariant : Variant {
 public:
  // Keys and values are staged at `head`, if there is one, and else by each strip.
  StripVariant(const Group &group, const AttentionTiling &tiling, const LoopLevel &strip,
               std::optional<LoopLevel> head)
      : Variant(group, tiling, "strip_", strip), head_(std::move(head)) {}

  void apply() const {
    place(tiling_.strip);
    place(turned("queries", tiling_.depth, /*is_read=*/true), tiling_.strip);
    place(turned("attended", tiling_.width, /*is_read=*/false), tiling_.strip);
    for (const char *role :
         {"scores", "peaks", "peak", "weights", "block_total", "mixed", "share"}) {
      across_queries(func(role));
    }
    for (const char *role : {"peak", "block_total"}) {
      func(role).update().reorder(func(role).args()[0], func(role).rvars()[0]);
    }
    Func scores = func("scores");
    Func mixed = func("mixed");
    tile(scores, scores, func("dot"));
    tile(mixed, mixed.update(), func("block_mixed"));
    if (!funcs("biases").empty()) {
      Func biases = turned("biases", tiling_.key_block, /*is_read=*/true);
      biases.compute_at(scores, scores.args()[2]).bound(biases.args()[0], 0, tiling_.strip);
      biases.bound(biases.args()[1], 0, tiling_.key_block);
    }
    stage(func("keys"), tiling_.stages_keys, {scores, scores.args()[2]}, tiling_.depth);
    stage(func("values"), tiling_.stages_values, {mixed, mixed.rvars()[0]}, tiling_.width);
  }

 private:
  void across_queries(Func func) const {
    const Var query = func.args()[0];
    func.vectorize(query, tiling_.lanes).unroll(query).never_partition_all();
    if (func.has_update_definition()) {
      func.update().vectorize(query, tiling_.lanes).unroll(query).never_partition_all();
    }
  }

  // What lies in memory a query after another is transposed as it is read, or before it is written.
  Func turned(const std::string &role, int length, bool is_read) const {
    Func rows = func(role);
    if (group_.target.as_cpp || length < tiling_.lanes) {
      across_queries(rows);
      return rows;
    }
    const std::vector<Var> axes = rows.args();
    return transposed_in_registers(rows, axes[is_read ? 1 : 0], axes[is_read ? 0 : 1],
                                   {tiling_.lanes, tiling_.lanes});
  }

  // Keeps some of the accumulator's second axis in registers.
  void tile(const Func &consumer, Halide::Stage stage, Func accumulator) const {
    const Var tile;
    const Var row = consumer.args()[1];
    stage.split(row, tile, row, tiling_.tile_rows, TailStrategy::RoundUp).unroll(row);
    const std::vector<Var> axes = accumulator.args();
    accumulator.compute_at(consumer, tile).bound(axes[0], 0, tiling_.strip);
    accumulator.bound_extent(axes[1], tiling_.tile_rows).unroll(axes[1]);
    accumulator.update().reorder(axes[0], axes[1], accumulator.rvars()[0]).unroll(axes[1]);
    across_queries(accumulator);
  }

  void stage(Func block, bool is_staged, const LoopLevel &level, int length) const {
    if (is_staged) {
      block.compute_at(head_.value_or(level))
          .bound(block.args()[0], 0, length)
          .never_partition_all();
      block.vectorize(block.args()[0], tiling_.lanes_of(length));
      if (head_) {
        block.parallel(block.args()[2]);
      }
    }
  }

  std::optional<LoopLevel> head_;
};

class SingleVariant : Variant {
 public:
  SingleVariant(const Group &group, const AttentionTiling &tiling, const LoopLevel &query)
      : Variant(group, tiling, "single_", tiling.key_parts > 1 ? LoopLevel() : query),
        query_(query) {}

  void apply() const {
    place(1);
    place(func("queries"), 1);
    place(func("attended"), 1);
    Func queries = func("queries");
    queries.vectorize(queries.args()[1], tiling_.lanes_of(tiling_.depth));
    for (const char *role : {"scores", "peaks", "weights"}) {
      along(func(role), tiling_.lanes);
    }
    for (const char *role : {"mixed", "attended", "block_mixed"}) {
      func(role).bound(func(role).args()[1], 0, tiling_.width);
      along(func(role), tiling_.lanes_of(tiling_.width));
    }
    schedule_dot();
    if (tiling_.key_parts > 1) {
      share_parts();
    }

    const Func mixed = func("mixed");
    Func sum = func("block_mixed");
    const Var d = sum.args()[1];
    sum.compute_at(mixed, mixed.rvars()[0]).bound(sum.args()[0], 0, 1);
    sum.update().reorder(d, sum.rvars()[0]);
    if (tiling_.width / tiling_.lanes_of(tiling_.width) <= 16) {
      sum.unroll(d).update().unroll(d);
      func("mixed").update().unroll(d);
    }
  }

 private:
  static void along(Func func, int lanes) {
    const Var axis = func.args()[1];
    const Var lane;
    func.split(axis, axis, lane, lanes, TailStrategy::RoundUp).vectorize(lane);
    if (func.has_update_definition()) {
      func.update().split(axis, axis, lane, lanes, TailStrategy::RoundUp).vectorize(lane);
      func.update().never_partition_all();
    }
  }

  // Neighbouring tasks are different heads at the same keys, which grouped heads then find cached.
  void share_parts() const {
    Func parts = func("parts");
    std::vector<Var> loops = parts.args();
    const Var d = loops[0];
    loops.erase(loops.begin());
    std::ranges::rotate(loops, loops.begin() + 1);
    parts.compute_root().bound(d, 0, tiling_.width).vectorize(d, tiling_.lanes_of(tiling_.width));
    parts.reorder(std::vector<Halide::VarOrRVar>(loops.begin(), loops.end()));
    const Var task = fuse_loops(parts, loops);
    parts.parallel(task).never_partition(task);
    LoopLevel(strip()).set({parts, task});

    Func worth = func("worth");
    worth.compute_at(query_)
        .bound(worth.args()[0], 0, tiling_.key_parts)
        .vectorize(worth.args()[0]);
    func("share").compute_at(query_);
    func("attended").compute_at(query_);
  }

  void schedule_dot() const {
    const Func scores = func("scores");
    const LoopLevel block(scores, scores.args()[2]);
    const int lanes = tiling_.lanes_of(tiling_.depth);
    int sums = tiling_.key_block * lanes;
    Func dot = func("dot");
    const Var index = dot.args()[0];
    dot.compute_at(block).bound(index, 0, sums).vectorize(index, tiling_.lanes);
    dot.update().vectorize(index, lanes).reorder(dot.rvars()[0], index).never_partition_all();
    if (tiling_.depth / lanes <= 16) {
      dot.update().unroll(dot.rvars()[0]);
    }
    for (Func halved : funcs("halved")) {
      sums /= 2;
      halved.compute_at(block).bound(index, 0, sums).vectorize(index, tiling_.lanes);
    }
  }

  LoopLevel query_;
};

void schedule_attention(Group &group, const AttentionTiling &tiling) {
  const Var d = group.axes()[0];
  const Var query = group.axes()[1];
  std::vector<Var> strips = group.axes(2);
  strips.insert(strips.begin(), Var());
  group.output.split(query, strips[0], query, std::max(tiling.strip, 1), TailStrategy::GuardWithIf);
  group.output.vectorize(d, tiling.lanes, TailStrategy::GuardWithIf).never_partition_all();
  std::optional<LoopLevel> head;
  if (tiling.takes_heads_in_turn) {
    head.emplace(group.output, fuse_loops(group.output, group.axes(2)));
    strips.resize(1);
  }
  const Var task = fuse_loops(group.output, strips);
  if (tiling.key_parts == 1) {  // or else too little is left to share out
    group.output.parallel(task);
  }
  if (tiling.strip > 0) {
    StripVariant(group, tiling, {group.output, task}, head).apply();
  }
  if (tiling.few > 0) {
    SingleVariant(group, tiling, {group.output, query}).apply();
  }
}

}  // namespace

Schedule attention_schedule(const Group &group) {
  if (!group.has(Op::attention)) {
    return attention_gradient(group);
  }
  const auto &tiling = group.tiling<AttentionTiling>();
  const int heads = tiling.grouped_heads == 0 ? 1 : at_most(group.extents[2], Range::unbounded);
  return {.order = {{"strip", std::to_string(tiling.strip)},
                    {"few", std::to_string(tiling.few)},
                    {"key_block", std::to_string(tiling.key_block)},
                    {"key_parts", std::to_string(tiling.key_parts)},
                    {"grouped_heads", std::to_string(tiling.grouped_heads)},
                    {"heads", std::to_string(heads)},
                    {"key_tile", std::to_string(tiling.tile_rows)},
                    {"lanes", std::to_string(tiling.lanes)},
                    {"mask_varies", tiling.mask_varies},
                    {"depth_lanes", std::to_string(tiling.lanes_of(tiling.depth))}},
          .apply = [tiling](Group &scheduled) { schedule_attention(scheduled, tiling); },
          .generator = "strip_attention"};
}

}  // namespace frit::cpu
