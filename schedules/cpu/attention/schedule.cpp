#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "ir/index_map.h"
#include "schedules/cpu/attention/schedule_gradient.h"
#include "schedules/loops/cpu.h"

namespace frit::cpu {
namespace {

using Halide::LoopLevel;
using Halide::TailStrategy;

struct Sizes {
  int lanes;
  int strip;  // 0 if there are always few queries
  int few;    // 0 if there never are
  int key_block;
  int key_parts = 1;  // tasks that share the keys of a single query
  int tile_rows;      // keys, or elements of a value, whose sums for a strip are held in registers
  int depth;
  int width;

  // The longest vector that divides `extent`.
  int lanes_of(int extent) const { return std::gcd(extent, lanes); }
};

// One step of decoding has only a few heads to share out, and often those that read the same keys.
int key_parts_for(const Group &group, int key_block) {
  constexpr int64_t tasks = 3 * many_threads;
  constexpr int64_t most_parts = 8;
  const int queries =
      at_most(element_count({group.extents.begin() + 1, group.extents.end()}), tasks);
  const Dim fitting = group.operands[1].shape.rbegin()[1] / (int64_t{4} * key_block);
  const auto parts = static_cast<int>(
      std::bit_floor<unsigned>(at_most(fitting, std::min(tasks / queries, most_parts))));
  return parts > 1 ? group.parameter("key_parts", {parts, 1, 2 * parts}) : 1;
}

// How many neighbouring heads read the same keys, if the next such group's part is worth fetching
// meanwhile. Otherwise 0.
int grouped_heads_for(const Group &group, const Sizes &sizes) {
  constexpr int64_t most_elements = 32768;
  const Operand &keys = group.operands[1];
  const int axis = static_cast<int>(keys.shape.size()) - 3;
  if (sizes.key_parts == 1 || group.target.as_cpp || axis < 0 || !keys.address ||
      !group.operands[2].address ||
      !always_at_most(keys.shape[axis + 1] * sizes.depth, most_elements * sizes.key_parts)) {
    return 0;
  }
  const auto heads = static_cast<int>(keys.shape[axis].constant().value_or(0));
  for (int count = heads; count > 1; --count) {
    Indices first = axes_of(keys.shape);
    first[axis] = first[axis] / count * count;
    if (heads % count == 0 && keys.address->substitute(first) == *keys.address) {
      return count;
    }
  }
  return 0;
}

Sizes sizes_for(const Group &group) {
  const int lanes = vector_lanes(group.target);
  const Range queries = group.extents[1].range();
  const int few = lanes / 2;
  const int vectors = at_most(ceil_divide(group.extents[1], lanes),
                              group.parameter("strip_vectors", {lanes == 8 ? 3 : 2, 4}));
  const int key_block = group.parameter("key_block", {64, 32, 128});
  return {.lanes = lanes,
          .strip = queries.max > few ? vectors * lanes : 0,
          .few = queries.min <= few ? few : 0,
          .key_block = key_block,
          .key_parts = queries.max <= few ? key_parts_for(group, key_block) : 1,
          .tile_rows = vectors > 2 ? 4 : 8,
          .depth = at_most(group.operands[0].shape.back(), Range::unbounded),
          .width = at_most(group.extents[0], Range::unbounded)};
}

// An element that is not a float in memory is made once a block, in vectors. So are rows that lie
// far apart, which would share a few sets of the cache.
bool is_staged(const Operand &operand) {
  const auto step = operand.step(static_cast<int>(operand.shape.size()) - 2);
  return operand.type != ElementType::f32 || !step || operand.shape.back() != *step;
}

// With strips enough for every thread, the heads take turns, and each is staged only once.
bool takes_heads_in_turn(const Group &group, const Sizes &sizes) {
  return sizes.strip > 0 && always_at_most(2 * many_threads * sizes.strip, group.extents[1]) &&
         (is_staged(group.operands[1]) || is_staged(group.operands[2]));
}

// What the two forms of `generators/strip_attention.cpp` share.
class Form {
 protected:
  Form(const Group &group, const Sizes &sizes, std::string name, const LoopLevel &strip)
      : group_(group), sizes_(sizes), name_(std::move(name)), strip_(strip) {}

  Func func(const std::string &role) const { return group_.func(name_ + role); }
  std::vector<Func> funcs(const std::string &role) const { return group_.funcs(name_ + role); }

  const LoopLevel &strip() const { return strip_; }

  void place(int queries) const {
    for (Func found : funcs("found")) {
      const Var lane = found.args()[0];
      found.compute_at(strip_).vectorize(lane).update().reorder(lane, found.rvars()[0]);
      found.update().vectorize(lane).never_partition_all();
    }
    for (Func any : funcs("any")) {
      any.compute_at(strip_).update().unroll(any.rvars()[0]);
    }
    for (const char *role : {"queries", "scores", "peaks", "peak", "mixed", "share", "attended"}) {
      Func whole = func(role);
      const Var strip = whole.args()[whole.dimensions() - group_.extents.size() + 1];
      whole.compute_at(strip_).bound(whole.args()[0], 0, queries).bound_extent(strip, 1);
    }
    Func mixed = func("mixed");
    mixed.update().reorder(mixed.args()[0], mixed.args()[1], mixed.rvars()[0]);
    Func peaks = func("peaks");
    peaks.update().reorder(peaks.args()[0], peaks.args()[1], peaks.rvars()[0]);
    for (const char *role : {"weights", "block_total"}) {
      func(role).compute_at(mixed, mixed.rvars()[0]).bound(func(role).args()[0], 0, queries);
    }
    for (const char *role : {"scores", "weights"}) {
      func(role).bound(func(role).args()[1], 0, sizes_.key_block).never_partition_all();
    }
  }

  const Group &group_;
  Sizes sizes_;

 private:
  std::string name_;
  LoopLevel strip_;
};

class StripForm : Form {
 public:
  // Keys and values are staged at `head`, if there is one, and else by each strip.
  StripForm(const Group &group, const Sizes &sizes, const LoopLevel &strip,
            std::optional<LoopLevel> head)
      : Form(group, sizes, "strip_", strip), head_(std::move(head)) {}

  void apply() const {
    place(sizes_.strip);
    for (const char *role : {"queries", "scores", "peaks", "peak", "weights", "block_total",
                             "mixed", "share", "attended"}) {
      across_queries(func(role));
    }
    for (const char *role : {"peak", "block_total"}) {
      func(role).update().reorder(func(role).args()[0], func(role).rvars()[0]);
    }
    Func scores = func("scores");
    Func mixed = func("mixed");
    tile(scores, scores, func("dot"));
    tile(mixed, mixed.update(), func("block_mixed"));
    for (Func biases : funcs("biases")) {
      biases.compute_at(scores, scores.args()[2]).bound(biases.args()[0], 0, sizes_.strip);
      across_queries(biases.bound(biases.args()[1], 0, sizes_.key_block));
    }
    stage(func("keys"), group_.operands[1], {scores, scores.args()[2]}, sizes_.depth);
    stage(func("values"), group_.operands[2], {mixed, mixed.rvars()[0]}, sizes_.width);
  }

 private:
  void across_queries(Func func) const {
    const Var query = func.args()[0];
    func.vectorize(query, sizes_.lanes).unroll(query).never_partition_all();
    if (func.has_update_definition()) {
      func.update().vectorize(query, sizes_.lanes).unroll(query).never_partition_all();
    }
  }

  // Keeps some of the accumulator's second axis in registers.
  void tile(const Func &consumer, Halide::Stage stage, Func accumulator) const {
    const Var tile;
    const Var row = consumer.args()[1];
    stage.split(row, tile, row, sizes_.tile_rows, TailStrategy::RoundUp).unroll(row);
    const std::vector<Var> axes = accumulator.args();
    accumulator.compute_at(consumer, tile).bound(axes[0], 0, sizes_.strip);
    accumulator.bound_extent(axes[1], sizes_.tile_rows).unroll(axes[1]);
    accumulator.update().reorder(axes[0], axes[1], accumulator.rvars()[0]).unroll(axes[1]);
    across_queries(accumulator);
  }

  void stage(Func block, const Operand &operand, const LoopLevel &level, int length) const {
    if (is_staged(operand)) {
      block.compute_at(head_.value_or(level))
          .bound(block.args()[0], 0, length)
          .never_partition_all();
      block.vectorize(block.args()[0], sizes_.lanes_of(length));
      if (head_) {
        block.parallel(block.args()[2]);
      }
    }
  }

  std::optional<LoopLevel> head_;
};

class SingleForm : Form {
 public:
  SingleForm(const Group &group, const Sizes &sizes, const LoopLevel &query)
      : Form(group, sizes, "single_", sizes.key_parts > 1 ? LoopLevel() : query), query_(query) {}

  void apply() const {
    place(1);
    Func queries = func("queries");
    queries.vectorize(queries.args()[1], sizes_.lanes_of(sizes_.depth));
    for (const char *role : {"scores", "peaks", "weights"}) {
      along(func(role), sizes_.lanes);
    }
    for (const char *role : {"mixed", "attended", "block_mixed"}) {
      func(role).bound(func(role).args()[1], 0, sizes_.width);
      along(func(role), sizes_.lanes_of(sizes_.width));
    }
    schedule_dot();
    if (sizes_.key_parts > 1) {
      share_parts();
    }

    const Func mixed = func("mixed");
    Func sum = func("block_mixed");
    const Var d = sum.args()[1];
    sum.compute_at(mixed, mixed.rvars()[0]).bound(sum.args()[0], 0, 1);
    sum.update().reorder(d, sum.rvars()[0]);
    if (sizes_.width / sizes_.lanes_of(sizes_.width) <= 16) {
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
    parts.compute_root().bound(d, 0, sizes_.width).vectorize(d, sizes_.lanes_of(sizes_.width));
    parts.reorder(std::vector<Halide::VarOrRVar>(loops.begin(), loops.end()));
    const Var task = fuse_loops(parts, loops);
    parts.parallel(task).never_partition(task);
    LoopLevel(strip()).set({parts, task});

    Func worth = func("worth");
    worth.compute_at(query_).bound(worth.args()[0], 0, sizes_.key_parts).vectorize(worth.args()[0]);
    func("share").compute_at(query_);
    func("attended").compute_at(query_);
  }

  void schedule_dot() const {
    const Func scores = func("scores");
    const LoopLevel block(scores, scores.args()[2]);
    const int lanes = sizes_.lanes_of(sizes_.depth);
    int sums = sizes_.key_block * lanes;
    Func dot = func("dot");
    const Var index = dot.args()[0];
    dot.compute_at(block).bound(index, 0, sums).vectorize(index, sizes_.lanes);
    dot.update().vectorize(index, lanes).reorder(dot.rvars()[0], index).never_partition_all();
    if (sizes_.depth / lanes <= 16) {
      dot.update().unroll(dot.rvars()[0]);
    }
    for (Func halved : funcs("halved")) {
      sums /= 2;
      halved.compute_at(block).bound(index, 0, sums).vectorize(index, sizes_.lanes);
    }
  }

  LoopLevel query_;
};

void schedule_attention(Group &group, const Sizes &sizes) {
  const Var d = group.axes()[0];
  const Var query = group.axes()[1];
  std::vector<Var> strips = group.axes(2);
  strips.insert(strips.begin(), Var());
  group.output.split(query, strips[0], query, std::max(sizes.strip, 1), TailStrategy::GuardWithIf);
  group.output.vectorize(d, sizes.lanes, TailStrategy::GuardWithIf).never_partition_all();
  std::optional<LoopLevel> head;
  if (takes_heads_in_turn(group, sizes)) {
    head.emplace(group.output, fuse_loops(group.output, group.axes(2)));
    strips.resize(1);
  }
  const Var task = fuse_loops(group.output, strips);
  if (sizes.key_parts == 1) {  // or else too little is left to share out
    group.output.parallel(task);
  }
  if (sizes.strip > 0) {
    StripForm(group, sizes, {group.output, task}, head).apply();
  }
  if (sizes.few > 0) {
    SingleForm(group, sizes, {group.output, query}).apply();
  }
}

}  // namespace

Schedule attention_schedule(const Group &group) {
  if (!group.has(Op::attention)) {
    return attention_gradient(group);
  }
  const Sizes sizes = sizes_for(group);
  const int grouped_heads = grouped_heads_for(group, sizes);
  const int heads = grouped_heads == 0 ? 1 : at_most(group.extents[2], Range::unbounded);
  return {.order = {{"strip", std::to_string(sizes.strip)},
                    {"few", std::to_string(sizes.few)},
                    {"key_block", std::to_string(sizes.key_block)},
                    {"key_parts", std::to_string(sizes.key_parts)},
                    {"grouped_heads", std::to_string(grouped_heads)},
                    {"heads", std::to_string(heads)},
                    {"key_tile", std::to_string(sizes.tile_rows)},
                    {"lanes", std::to_string(sizes.lanes)},
                    {"depth_lanes", std::to_string(sizes.lanes_of(sizes.depth))}},
          .apply = [sizes](Group &scheduled) { schedule_attention(scheduled, sizes); }};
}

}  // namespace frit::cpu
