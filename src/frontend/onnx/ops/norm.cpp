#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// Normalises by the batch's own statistics, and also gives the new running ones.
Results train_batch_norm(const Array &x, const BatchStatistics &running, double epsilon,
                         double momentum) {
  Axes axes = axes_from(x, 2);
  axes.insert(axes.begin(), 0);
  const Array wide = widened(x);
  const BatchStatistics own = {running.scale, running.shift, mean(wide, axes),
                               variance(wide, axes)};
  const auto blended = [&](const Array &before, const Array &now) {
    const Array kept = widened(before) * momentum;
    return cast(kept + now * (1 - momentum), before.type());
  };
  return {batch_norm(x, own, epsilon), blended(running.mean, own.mean),
          blended(running.variance, own.variance)};
}

Results import_batch_norm(Call &call) {
  // Statistics that are not spatial show it by their shape.
  call.ignore("spatial");
  const Array given = call.input(0);
  const Array x = given.rank() == 1 ? reshape(given, {given.extent(0), 1}) : given;
  const BatchStatistics statistics = {call.input(1), call.input(2), call.input(3), call.input(4)};
  const double epsilon = call.real("epsilon", default_epsilon);
  const double momentum = call.real("momentum", 0.9F);
  const bool is_training = call.opset() < 14 ? call.wants_output(1) : call.flag("training_mode");
  if (call.wants_output(3) || call.wants_output(4)) {
    fail("Frit does not give the statistics saved for gradients: export the model for inference");
  }
  Results results = is_training ? train_batch_norm(x, statistics, epsilon, momentum)
                                : Results{batch_norm(x, statistics, epsilon)};
  results[0] = reshape(results[0], given.shape());
  return results;
}

ElementType stash_type_of(Call &call) {
  return element_type_of(call.integer("stash_type", 1));
}

Results import_layer_norm(Call &call) {
  call.inputs_of_one_type();
  const Array x = call.input(0);
  const Axes axes = axes_from(x, call.integer("axis", -1));
  const double epsilon = call.real("epsilon", default_epsilon);
  const ElementType stash_type = stash_type_of(call);
  const Array wide = cast(x, promoted(x.type(), stash_type));
  const Array normalised = cast(layer_norm(wide, axes, epsilon), x.type());
  Array result = normalised * broadcast(call.input(1), x.shape());
  if (call.has_input(2)) {
    result = result + broadcast(call.input(2), x.shape());
  }
  if (call.outputs().size() == 1) {
    return {result};
  }
  return {result, cast(mean(wide, axes, true), stash_type),
          cast(1 / unary(Op::sqrt, variance(wide, axes, true) + epsilon), stash_type)};
}

Results import_rms_norm(Call &call) {
  const Array x = call.input(0);
  const Array scale = call.input(1);
  const Array wide = cast(x, promoted(x.type(), stash_type_of(call)));
  const Array normalised =
      rms_norm(wide, axes_from(x, call.integer("axis", -1)), call.real("epsilon", default_epsilon));
  const Array rounded = cast(normalised, x.type());
  return {cast(rounded * broadcast(scale, x.shape()), scale.type())};
}

// Before opset 21, the scale and the shift have one value a group.
Results norm_by_groups(Call &call, const Dim &groups, ElementType stash_type) {
  const Array x = float_input(call, 0);
  const auto per_channel = [&](size_t index) {
    const Array values = input_of_rank(call, index, 1);
    const bool is_per_group = values.extent(0) == groups && groups != 0;
    return is_per_group ? broadcast(along(values, 0, 2), {groups, x.extent(1) / groups}) : values;
  };
  const Array result = group_norm(cast(x, promoted(x.type(), stash_type)), groups, per_channel(1),
                                  per_channel(2), call.real("epsilon", default_epsilon));
  return {cast(result, x.type())};
}

Results import_group_norm(Call &call) {
  return norm_by_groups(call, call.required<int64_t>("num_groups"), stash_type_of(call));
}

Results import_instance_norm(Call &call) {
  return norm_by_groups(call, call.input(0).extent(1), ElementType::f32);
}

Results import_lp_norm(Call &call) {
  const Array x = widened(float_input(call, 0));
  const Array norm = lp_norm(x, call.integer("p", 2), [&](const Array &powers) {
    return reduce(Op::add, powers, {call.integer("axis", -1)}, true);
  });
  return {cast(select(equal(norm, 0), 0, x / norm), call.input(0).type())};
}

Results import_local_response_norm(Call &call) {
  const Array x = widened(float_input(call, 0));
  const int64_t size = call.positive_integer("size");
  // The channels are the positions of a pool.
  const Dim rest = element_count(subshape(x.shape(), x.axis(1) + 1, x.rank()));
  const Array lines = move_axis(reshape(x * x, {x.extent(0), x.extent(1), rest}), 1, 2);
  const Window window{.extents = {size}, .before = {(size - 1) / 2}, .after = {size / 2}};
  const Array means = reshape(move_axis(average_pool(lines, window, true), 2, 1), x.shape());
  const Array base = means * call.real("alpha", 1e-4F) + call.real("bias", 1);
  return {cast(x / power(base, call.real("beta", 0.75)), call.input(0).type())};
}

}  // namespace

Importers norm_importers() {
  return {
      {"BatchNormalization", 7, 5, import_batch_norm},
      {"GroupNormalization", 18, 3, import_group_norm},
      {"InstanceNormalization", 6, 3, import_instance_norm},
      // ONNX Runtime's optimiser writes it, and the simplified one, at any opset.
      {"LayerNormalization", 1, 3, import_layer_norm},
      {"LpNormalization", 1, 1, import_lp_norm},
      {"LRN", 1, 1, import_local_response_norm},
      {"RMSNormalization", 23, 2, import_rms_norm},
      {"SimplifiedLayerNormalization", 1, 2, import_rms_norm},
  };
}

}  // namespace frit::onnx
