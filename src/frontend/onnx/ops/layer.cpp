#include "frontend/extents.h"
#include "frontend/onnx/importers.h"

namespace frit::onnx {
namespace {

constexpr double default_epsilon = 1e-5F;

Results import_matmul(Call &call) {
  call.inputs_of_one_type();
  return {matmul(call.input(0), call.input(1))};
}

Array gemm_operand(Call &call, size_t index, const std::string &transposed) {
  const Array matrix = call.input(index);
  if (matrix.rank() != 2) {
    fail("input {} must be a matrix, but is {}", index, matrix.text());
  }
  return call.flag(transposed) ? transpose(matrix, {1, 0}) : matrix;
}

Array scaled(const Array &x, double factor) {
  if (factor == 1) {
    return x;
  }
  return (is_float(x.type()) ? widened(x) : cast(x, ElementType::f64)) * factor;
}

Results import_gemm(Call &call) {
  call.inputs_of_one_type();
  const Array left = gemm_operand(call, 0, "transA");
  const Array right = gemm_operand(call, 1, "transB");
  Array result = scaled(matmul(left, right), call.real("alpha", 1));
  if (const double beta = call.real("beta", 1); call.has_input(2) && beta != 0) {
    result = result + broadcast(scaled(call.input(2), beta), result.shape());
  }
  return {cast(result, left.type())};
}

Window window_of(Call &call) {
  Window window{.extents = call.integers("kernel_shape"),
                .strides = call.integers("strides"),
                .dilations = call.integers("dilations")};
  const std::vector<int64_t> pads = call.integers("pads");
  const std::string mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (mode == "NOTSET") {
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    window.before.assign(pads.begin(), middle);
    window.after.assign(middle, pads.end());
  } else if (mode != "VALID") {
    window.padding = mode == "SAME_UPPER" ? Padding::same_upper : Padding::same_lower;
  }
  return window;
}

Window pool_window_of(Call &call) {
  Window window = window_of(call);
  window.extents = call.required<std::vector<int64_t>>("kernel_shape");
  window.round_up = call.flag("ceil_mode");
  return window;
}

Results import_conv(Call &call) {
  call.inputs_of_one_type();
  return {convolution(call.input(0), call.input(1), call.optional_input(2), window_of(call),
                      call.integer("group", 1))};
}

// Turns row-major positions in `shape` into column-major ones.
Array column_major(const Array &positions, const Shape &shape) {
  Builder &builder = positions.builder();
  const int rank = static_cast<int>(shape.size());
  const auto count_of = [&](int begin, int end) {
    return builder.iota({}, element_count(subshape(shape, begin, end)));
  };
  Array result = builder.filled(ElementType::i64, positions.shape(), 0);
  for (int axis = 0; axis < rank; ++axis) {
    const Array leading = positions / count_of(axis + 1, rank);
    const Array index = binary(Op::remainder, leading, count_of(axis, axis + 1));
    result = result + index * count_of(0, axis);
  }
  return result;
}

Results import_max_pool(Call &call) {
  const Array x = call.input(0);
  const Window window = pool_window_of(call);
  const bool is_column_major = call.flag("storage_order");
  const Array peaks = max_pool(x, window);
  if (!call.wants_output(1)) {
    return {peaks};
  }
  const Shape channel = subshape(x.shape(), 2, x.rank());
  const Array positions = max_pool_positions(x, window);
  const Indices axes = axes_of(peaks.shape());
  const Dim channel_start = (axes[0] * x.extent(1) + axes[1]) * element_count(channel);
  const Array ordered = is_column_major ? column_major(positions, channel) : positions;
  return {peaks, ordered + call.builder().iota(peaks.shape(), channel_start)};
}

Results import_average_pool(Call &call) {
  return {average_pool(call.input(0), pool_window_of(call), call.flag("count_include_pad"))};
}

// Normalises by the batch's own statistics, and also gives the new running ones.
Results train_batch_norm(const Array &x, const BatchStatistics &running, double epsilon,
                         double momentum) {
  Axes axes = axes_from(x, 2);
  axes.insert(axes.begin(), 0);
  const Array wide = widened(x);
  const Array centre = mean(wide, axes, true);
  const Array variance = mean(power(wide - centre, 2), axes);
  const BatchStatistics own = {running.scale, running.shift, reshape(centre, variance.shape()),
                               variance};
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
  const Array centre = mean(wide, axes, true);
  const Array variance = mean(power(wide - centre, 2), axes, true);
  return {result, cast(centre, stash_type),
          cast(1 / unary(Op::sqrt, variance + epsilon), stash_type)};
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

}  // namespace

Importers layer_importers() {
  return {
      {"AveragePool", 1, 1, import_average_pool},
      {"BatchNormalization", 7, 5, import_batch_norm},
      {"Conv", 1, 3, import_conv},
      {"Gemm", 7, 3, import_gemm},
      {"LayerNormalization", 17, 3, import_layer_norm},
      {"MatMul", 1, 2, import_matmul},
      {"MaxPool", 1, 1, import_max_pool},
      {"RMSNormalization", 23, 2, import_rms_norm},
  };
}

}  // namespace frit::onnx
