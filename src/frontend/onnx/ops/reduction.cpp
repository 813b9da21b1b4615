#include "frontend/onnx/importers.h"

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
  const Axes axes = call.known_integers(1);
  if (axes.size() != 1) {
    fail("it takes one axis, but is given {}", axes.size());
  }
  const int axis = x.axis(axes[0]);
  const bool is_reversed = call.flag("reverse");
  const auto in_order = [&](const Array &array) {
    return is_reversed ? slice(array, axis, x.extent(axis) - 1, x.extent(axis), -1) : array;
  };
  Array running = scan(combine, in_order(x), axis);
  if (call.flag("exclusive")) {
    Shape before(x.rank(), 0);
    Shape after(x.rank(), 0);
    before[axis] = 1;
    after[axis] = -1;
    running = pad(running, before, after, identity);
  }
  return {in_order(running)};
}

template <Reduction reduction>
Results import_global_pool(Call &call) {
  const Array x = call.input(0);
  return {reduction(x, axes_from(x, 2), true)};
}

}  // namespace

Importers reduction_importers() {
  return {
      {"ArgMax", 1, 1, import_arg_reduce<Op::maximum>},
      {"ArgMin", 1, 1, import_arg_reduce<Op::minimum>},
      {"CumProd", 26, 2, import_cumulative<Op::multiply, 1>},
      {"CumSum", 11, 2, import_cumulative<Op::add, 0>},
      {"GlobalAveragePool", 1, 1, import_global_pool<mean>},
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
  };
}

}  // namespace frit::onnx
