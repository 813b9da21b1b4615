#include "frontend/data_sizes.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

using Reduction = Array (*)(const Array &x, const Axes &axes, bool keep_axes);

template <Op combine>
Array folded_by(const Array &x, const Axes &axes, bool keep_axes) {
  return reduce(combine, x, axes, keep_axes);
}

Array l1_norm(const Array &x, const Axes &axes, bool keep_axes) {
  return reduce(Op::add, unary(Op::abs, x), axes, keep_axes);
}

Array sum_of_squares(const Array &x, const Axes &axes, bool keep_axes) {
  return reduce(Op::add, x * x, axes, keep_axes);
}

Array l2_norm(const Array &x, const Axes &axes, bool keep_axes) {
  return unary(Op::sqrt, sum_of_squares(x, axes, keep_axes));
}

Array log_of_sum(const Array &x, const Axes &axes, bool keep_axes) {
  return unary(Op::log, reduce(Op::add, x, axes, keep_axes));
}

// For a reduction with real steps, whose result has the type of its input all the same.
template <Reduction reduction>
Array in_reals(const Array &x, const Axes &axes, bool keep_axes) {
  const Array reals = is_float(x.type()) ? widened(x) : cast(x, ElementType::f64);
  return cast(reduction(reals, axes, keep_axes), x.type());
}

// The axes are an attribute before opset `moved`.
template <Reduction reduction, int64_t moved = 18>
Results import_reduce(Call &call) {
  const Array x = call.input(0);
  const Axes axes = call.axes(moved, 1).value_or(Axes());
  const bool none_means_all = !call.flag("noop_with_empty_axes");
  return {reduction(x, axes.empty() && none_means_all ? axes_from(x, 0) : axes,
                    call.flag("keepdims", true))};
}

template <Op combine>
Results import_arg_reduce(Call &call) {
  return {arg_reduce(combine, call.input(0), call.integer("axis", 0), call.flag("keepdims", true),
                     call.flag("select_last_index") ? Tie::last : Tie::first)};
}

template <Op combine, int identity>
Results import_cumulative(Call &call) {
  const Array x = call.input(0);
  const int axis = x.axis(call.known_integer(1));
  const bool is_reversed = call.flag("reverse");
  const auto in_order = [&](const Array &array) {
    return is_reversed ? reversed(array, axis) : array;
  };
  Array running = scan(combine, in_order(x), axis);
  if (call.flag("exclusive")) {
    running = pad_axis(running, axis, 1, -1, identity);
  }
  return {in_order(running)};
}

template <Reduction reduction>
Results import_global_pool(Call &call) {
  const Array x = call.input(0);
  return {reduction(x, axes_from(x, 2), true)};
}

Results import_global_lp_pool(Call &call) {
  const Array x = float_input(call, 0);
  const Array norm = lp_norm(widened(x), call.integer("p", 2), [](const Array &powers) {
    return reduce(Op::add, powers, axes_from(powers, 2), true);
  });
  return {cast(norm, x.type())};
}

Results import_top(Call &call) {
  // The results are sorted whether or not that is asked.
  call.ignore("sorted");
  const Array x = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const Dim count = call.opset() < 10 ? call.required<int64_t>("k") : call.extent(1);
  if (!always_at_most(0, count) || !take_at_most(call.builder(), count, x.extent(axis))) {
    fail("axis {} of {} does not always have {} elements", axis, x.text(), count.text());
  }
  const Array indices = arg_top(x, axis, min(count, x.extent(axis)),
                                call.flag("largest", true) ? Order::descending : Order::ascending);
  return {gather(x, indices, axis), indices};
}

}  // namespace

Importers reduction_importers() {
  return {
      {"ArgMax", 1, 1, import_arg_reduce<Op::maximum>},
      {"ArgMin", 1, 1, import_arg_reduce<Op::minimum>},
      {"CumProd", 26, 2, import_cumulative<Op::multiply, 1>},
      {"CumSum", 11, 2, import_cumulative<Op::add, 0>},
      {"GlobalAveragePool", 1, 1, import_global_pool<mean>},
      {"GlobalLpPool", 2, 1, import_global_lp_pool},
      {"GlobalMaxPool", 1, 1, import_global_pool<folded_by<Op::maximum>>},
      {"ReduceL1", 1, 2, import_reduce<l1_norm>},
      {"ReduceL2", 1, 2, import_reduce<in_reals<l2_norm>>},
      {"ReduceLogSum", 1, 2, import_reduce<in_reals<log_of_sum>>},
      {"ReduceLogSumExp", 1, 2, import_reduce<in_reals<log_sum_exp>>},
      {"ReduceMax", 1, 2, import_reduce<folded_by<Op::maximum>>},
      {"ReduceMean", 1, 2, import_reduce<mean>},
      {"ReduceMin", 1, 2, import_reduce<folded_by<Op::minimum>>},
      {"ReduceProd", 1, 2, import_reduce<folded_by<Op::multiply>>},
      {"ReduceSum", 1, 2, import_reduce<folded_by<Op::add>, 13>},
      {"ReduceSumSquare", 1, 2, import_reduce<sum_of_squares>},
      {"TopK", 1, 2, import_top},
  };
}

}  // namespace frit::onnx
