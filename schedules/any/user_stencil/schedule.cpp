#include "schedules/any/user_stencil/choose.h"

#include <algorithm>
#include <bit>

#include "schedules/loops/cpu.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

using Halide::TailStrategy;

constexpr int block_threads = 256;
constexpr int64_t block_elements = 1024;
constexpr int64_t shared_bytes = 40 << 10;

using Tile = std::vector<int>;

Footprints footprints_of(const Group &group, const Tile &tile) {
  return {group.output, {tile.begin(), tile.end()}};
}

// A tile that is one element, but for two along `axis`.
Tile pair_along(const Group &group, size_t axis) {
  Tile tile(group.extents.size(), 1);
  tile[axis] = 2;
  return tile;
}

std::vector<Func> windowed_operands(const Group &group) {
  const Footprints element(group.output);
  std::vector<Func> windowed;
  const std::vector<Func> operands = group.funcs("operand");
  for (size_t index = 0; index < operands.size(); ++index) {
    if (!group.operands[index].address && element.is_read(operands[index]) &&
        element.volume(operands[index]).value_or(Range::unbounded) <= largest_staged_window) {
      windowed.push_back(operands[index]);
    }
  }
  return windowed;
}

// A tile is long along the innermost axis, and along up to two more in which windows overlap.
Tile tile_for(const Group &group, const std::vector<Func> &windowed, int64_t elements) {
  const Footprints element(group.output);
  std::vector<size_t> overlapping;
  for (size_t axis = 1; axis < group.extents.size() && overlapping.size() < 2; ++axis) {
    const Footprints pair = footprints_of(group, pair_along(group, axis));
    if (std::ranges::any_of(windowed, [&](const Func &operand) {
          return pair.volume(operand) < 2 * element.volume(operand).value();
        })) {
      overlapping.push_back(axis);
    }
  }
  Tile tile(group.extents.size(), 1);
  for (const size_t axis : overlapping) {
    tile[axis] = at_most(group.extents[axis], overlapping.size() == 1 ? 32 : 8);
    elements /= tile[axis];
  }
  tile[0] = at_most(group.extents[0], elements);
  return tile;
}

// Those worth holding for a tile, as they repeat, and small enough to hold.
std::vector<Func> staged_operands(const Group &group, const std::vector<Func> &windowed,
                                  const Tile &tile, int64_t bytes) {
  const Footprints element(group.output);
  const Footprints whole = footprints_of(group, tile);
  std::vector<Func> staged;
  for (const Func &operand : windowed) {
    const int64_t volume = whole.volume(operand).value_or(bytes);
    const int64_t reads = element.volume(operand).value() * whole.volume(group.output).value();
    if (volume < reads && volume * operand.type().bytes() < bytes) {
      bytes -= volume * operand.type().bytes();
      staged.push_back(operand);
    }
  }
  return staged;
}

// The axis of a Func with updates that runs along one of the output's. It has none where the
// output's elements share it: along a fold, or along a scan, which costs the same however little of
// it is read.
std::optional<Var> axis_along(const Func &func, const Footprints &element, size_t output_axis) {
  namespace ir = Halide::Internal;
  const Expr corner = Footprints::corner(static_cast<int>(output_axis));
  for (int axis = 0; axis < func.dimensions(); ++axis) {
    Var own = func.args()[axis];
    const auto is_pure = [&](const ir::Definition &update) {
      return ir::equal(update.args()[axis], own);
    };
    const ir::Interval &read = element.box(func)[axis];
    if (std::ranges::all_of(func.function().updates(), is_pure) &&
        (!read.is_bounded() || ir::expr_uses_var(read.min, corner.as<ir::Variable>()->name))) {
      return own;
    }
  }
  return std::nullopt;
}

void vectorize(Halide::Stage stage, const Var &axis, int extent, const Target &target) {
  const auto lanes = std::bit_floor<unsigned>(std::min(extent, vector_lanes(target)));
  if (lanes > 1) {
    stage.vectorize(axis, static_cast<int>(lanes), TailStrategy::GuardWithIf);
  }
}

void spread_over_block(Func func, const std::vector<Var> &loops) {
  Var fused = loops[0];
  for (size_t index = 1; index < loops.size(); ++index) {
    const Var both;
    func.fuse(fused, loops[index], both);
    fused = both;
  }
  const Var step;
  const Var thread;
  func.split(fused, step, thread, block_threads, TailStrategy::GuardWithIf);
  func.reorder(step, thread).gpu_threads(thread);
}

// Spreads the `inner` loops over a vector's lanes or a block's threads, and the `outer` ones over
// tasks or blocks. Gives the level of one iteration of the outer ones.
Halide::LoopLevel spread(Group &group, const std::vector<Var> &inner, const std::vector<Var> &outer,
                         int64_t elements) {
  if (group.target.backend == Backend::cpu) {
    vectorize(group.output, inner[0], at_most(group.extents[0], elements), group.target);
    return {group.output, cpu::parallelize(group.output, outer, cpu::task_elements / elements)};
  }
  spread_over_block(group.output, inner);
  const Var block = fuse_loops(group.output, outer);
  group.output.gpu_blocks(block).never_partition_all();
  return {group.output, block};
}

void schedule_tiles(Group &group) {
  const bool is_cpu = group.target.backend == Backend::cpu;
  const std::vector<Func> windowed = windowed_operands(group);
  const Tile tile = tile_for(group, windowed, is_cpu ? cpu::task_elements : block_elements);
  const std::vector<Func> staged =
      staged_operands(group, windowed, tile, is_cpu ? 8 * shared_bytes : shared_bytes);
  const Footprints whole = footprints_of(group, tile);

  const std::vector<Var> inner = group.axes();
  const std::vector<Var> outer(inner.size());
  std::vector<Halide::VarOrRVar> order(inner.begin(), inner.end());
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    group.output.split(inner[axis], outer[axis], inner[axis], tile[axis],
                       TailStrategy::GuardWithIf);
    order.emplace_back(outer[axis]);
  }
  group.output.reorder(order);
  const Halide::LoopLevel level = spread(group, inner, outer, whole.volume(group.output).value());

  for (Func operand : staged) {
    const std::vector<Var> axes = operand.compute_at(level).args();
    const std::vector<int> spans = whole.spans(operand).value();
    if (axes.empty()) {
      continue;
    }
    if (is_cpu) {
      vectorize(operand, axes[0], spans[0], group.target);
      continue;
    }
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      operand.bound_extent(axes[axis], spans[axis]);
    }
    spread_over_block(operand.never_partition_all(), axes);
  }
}

// Neighbouring lines that run along `inner` go side by side, a lane or a thread each.
void schedule_columns(Group &group, const std::vector<Func> &shared, const std::vector<Var> &inner,
                      std::vector<Var> outer) {
  const Footprints element(group.output);
  const bool is_cpu = group.target.backend == Backend::cpu;
  const int lanes = is_cpu ? at_most(group.extents[0], vector_lanes(group.target)) : 1;
  const Var lane;
  group.output.split(outer[0], outer[0], lane, lanes, TailStrategy::GuardWithIf);
  std::vector<Halide::VarOrRVar> order = {lane};
  order.insert(order.end(), inner.begin(), inner.end());
  order.insert(order.end(), outer.begin(), outer.end());
  group.output.reorder(order);
  vectorize(group.output, lane, lanes, group.target);

  const Var block;
  Var line;
  if (is_cpu) {
    line = cpu::parallelize(group.output, outer, 1);
  } else {
    group.output.gpu_tile(fuse_loops(group.output, outer), block, line, block_threads,
                          TailStrategy::GuardWithIf);
    group.output.never_partition_all();
  }
  for (Func func : shared) {
    func.compute_at(group.output, line);
    if (!is_cpu) {
      func.store_in(Halide::MemoryType::Stack);
    }
    if (const auto across = axis_along(func, element, 0)) {
      vectorize(func, *across, lanes, group.target);
      for (int update = 0; update < func.num_update_definitions(); ++update) {
        vectorize(func.update(update), *across, lanes, group.target);
      }
    }
  }
}

void schedule_stencil(Group &group) {
  if (group.extents.empty()) {
    if (group.target.backend == Backend::cuda) {
      group.output.gpu_single_thread();
    }
    return;
  }
  // A Func that is shared along some axes is computed once, outside their loops.
  const Footprints element(group.output);
  std::vector<Func> shared;
  std::vector<bool> is_inner(group.extents.size());
  for (const Func &func : group.funcs("update")) {
    bool is_shared = false;
    for (size_t axis = 0; axis < is_inner.size(); ++axis) {
      if (group.extents[axis] != 1 && !axis_along(func, element, axis)) {
        is_shared = is_inner[axis] = true;
      }
    }
    if (is_shared) {
      shared.push_back(func);
    }
  }
  if (shared.empty()) {
    schedule_tiles(group);
    return;
  }
  std::vector<Var> inner;
  std::vector<Var> outer;
  for (size_t axis = 0; axis < is_inner.size(); ++axis) {
    (is_inner[axis] ? inner : outer).push_back(group.axes()[axis]);
  }
  if (!is_inner[0]) {
    schedule_columns(group, shared, inner, outer);
    return;
  }
  std::vector<Halide::VarOrRVar> order(inner.begin(), inner.end());
  order.insert(order.end(), outer.begin(), outer.end());
  group.output.reorder(order);
  const Halide::LoopLevel row =
      spread(group, inner, outer, at_most(group.extents[0], cpu::task_elements));
  for (Func func : shared) {
    func.compute_at(row);
  }
}

}  // namespace

Schedule any::user_stencil_schedule(const Group & /*group*/) {
  return {.apply = schedule_stencil};
}

}  // namespace frit
