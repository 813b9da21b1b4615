#include "schedules/cuda/stencil/choose.h"
#include "schedules/loops/cuda.h"

namespace frit::cuda {
namespace {

using Halide::TailStrategy;

// Next to each other in a block are the threads whose windows overlap most, so that the L1 cache
// serves those.
Var share_out(const Group &group, const StencilTiling &tiling) {
  Func output = group.output;
  const std::vector<Var> axes = group.axes();
  const Var &channel = axes[0];
  const Var &slide = axes[1 + tiling.slide_axis];
  const Var lane;
  const Var pixel;
  const Var near;
  output.split(channel, channel, lane, tiling.vector, TailStrategy::RoundUp);
  output.split(channel, channel, near, tiling.channel_threads, TailStrategy::RoundUp);
  output.split(slide, slide, pixel, tiling.pixels, TailStrategy::GuardWithIf);

  std::vector<Var> loops = {near};
  loops.insert(loops.end(), axes.begin() + 1, axes.end() - 1);
  if (!tiling.is_by_pixels) {
    std::rotate(loops.begin() + 1, loops.begin() + 2, loops.end());
  }
  loops.insert(loops.end(), {channel, axes.back()});
  std::vector<Halide::VarOrRVar> order = {lane, pixel};
  order.insert(order.end(), loops.begin(), loops.end());
  output.reorder(order).unroll(pixel);
  if (tiling.vector > 1) {
    output.vectorize(lane);
  }
  return spread_over_threads(output, loops, tiling.threads);
}

// A stage of `pixels` along the slide axis, by a vector of channels.
void in_registers(Halide::Stage stage, const Func &func, const StencilTiling &tiling) {
  stage.unroll(func.args()[1 + tiling.slide_axis]).never_partition_all();
  if (tiling.vector > 1) {
    stage.vectorize(func.args()[0]);
  }
}

void bound_tile(Func func, const StencilTiling &tiling, int pixels) {
  for (int axis = 0; axis < func.dimensions(); ++axis) {
    func.bound_extent(func.args()[axis], axis == 0                       ? tiling.vector
                                         : axis == 1 + tiling.slide_axis ? pixels
                                                                         : 1);
  }
}

void schedule_windows(Group &group) {
  const auto &tiling = group.tiling<StencilTiling>();
  const Var thread = share_out(group, tiling);

  Func total = group.func("total").compute_at(group.output, thread);
  const std::vector<RVar> taps = total.rvars();
  bound_tile(total, tiling, tiling.pixels);
  in_registers(total, total, tiling);
  std::vector<Halide::VarOrRVar> order = {total.args()[0], total.args()[1 + tiling.slide_axis]};
  order.insert(order.end(), taps.begin(), taps.end());
  in_registers(total.update().reorder(order), total, tiling);
  for (int axis = 0; axis < tiling.unrolled_axes; ++axis) {
    total.update().unroll(taps[axis]);
  }
  if (tiling.staged > 0) {
    Func window = group.func("window").compute_at(total, taps[1]);
    bound_tile(window, tiling, tiling.staged);
    in_registers(window, window, tiling);
  }
}

}  // namespace

Schedule stencil_schedule(const Group &group) {
  Schedule schedule{
      .order = {{"first_axis", std::to_string(group.tiling<StencilTiling>().slide_axis)}},
      .apply = schedule_windows};
  if (group.has(Op::convolution)) {
    schedule.order["grouping"] = "direct";
  }
  return schedule;
}

}  // namespace frit::cuda
