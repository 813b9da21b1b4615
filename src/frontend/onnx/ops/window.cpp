#include <algorithm>

#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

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

Results import_lp_pool(Call &call) {
  const Array x = float_input(call, 0);
  const Window window = pool_window_of(call);
  const Array norm = lp_norm(widened(x), call.integer("p", 2),
                             [&](const Array &powers) { return sum_pool(powers, window); });
  return {cast(norm, x.type())};
}

Results import_causal_convolution(Call &call) {
  call.inputs_of_one_type();
  const Array x = input_of_rank(call, 0, 3);
  const Array filters = input_of_rank(call, 1, 3);
  const Dim kept = filters.extent(2) - 1;
  const Array all = call.has_input(3) ? concat({call.input(3), x}, 2) : pad_axis(x, 2, kept, 0, 0);
  if (all.extent(2) != x.extent(2) + kept) {
    fail("its past_state must have {} positions, but is {}", kept.text(), call.input(3).text());
  }
  Array result = convolution(all, filters, call.optional_input(2), {}, x.extent(1).range().min);
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") {
    result = cast(swish(widened(result)), x.type());
  }
  return {result, slice(all, 2, x.extent(2), kept)};
}

// One position axis of an op that undoes a window: it spreads each element over one.
struct Spread {
  Dim input;
  Dim window;
  Dim stride;
  Dim dilation;
  Dim before;
  Dim after;

  Dim span() const { return (window - 1) * dilation + 1; }
  // With nothing cut from either end.
  Dim full() const { return (input - 1) * stride + span(); }
  Dim output() const { return full() - before - after; }
};

Shape one_an_axis(Call &call, const std::string &name, size_t count, int64_t least) {
  const Axes given = call.find<Axes>(name).value_or(Axes(count, least));
  const Shape values(given.begin(), given.end());
  if (given.size() != count ||
      std::ranges::any_of(given, [&](int64_t value) { return value < least; })) {
    fail("'{}' needs {} values of at least {}, not {}", name, count, least, text_of(values));
  }
  return values;
}

std::vector<Spread> spreads_of(Call &call, const Shape &inputs, const Shape &windows) {
  const size_t count = windows.size();
  if (count == 0 || inputs.size() != count) {
    fail("a window of {} does not fit the positions {}", text_of(windows), text_of(inputs));
  }
  const Shape strides = one_an_axis(call, "strides", count, 1);
  const Shape dilations = one_an_axis(call, "dilations", count, 1);
  const Shape pads = one_an_axis(call, "pads", 2 * count, 0);
  std::vector<Spread> spreads;
  for (size_t k = 0; k < count; ++k) {
    spreads.push_back({inputs[k], windows[k], strides[k], dilations[k], pads[k], pads[count + k]});
  }
  return spreads;
}

Shape positions_of(const Array &x) {
  return subshape(x.shape(), x.axis(2), x.rank());
}

// Puts output_padding, output_shape and auto_pad into the amounts that are cut from each end.
void set_output_extents(Call &call, std::vector<Spread> &spreads) {
  const size_t count = spreads.size();
  const Shape extras = one_an_axis(call, "output_padding", count, 0);
  const std::string mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const std::vector<int64_t> wanted = call.integers("output_shape");
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2) {
    fail("its output_shape needs {} extents, but has {}", count, wanted.size());
  }
  for (size_t k = 0; k < count; ++k) {
    Spread &axis = spreads[k];
    if (wanted.empty() && !mode.starts_with("SAME")) {
      axis.after = axis.after - extras[k];
      continue;
    }
    const Dim output =
        wanted.empty() ? axis.input * axis.stride : wanted[wanted.size() - count + k];
    const Dim total = max(axis.full() + extras[k] - output, 0);
    axis.before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.after = axis.full() - axis.before - output;
  }
}

Results import_transposed_convolution(Call &call) {
  call.inputs_of_one_type();
  const Array x = call.input(0);
  const Array filters = call.input(1);
  std::vector<Spread> spreads = spreads_of(call, positions_of(x), positions_of(filters));
  set_output_extents(call, spreads);
  Window window = {.extents = call.integers("kernel_shape"),
                   .strides = call.integers("strides"),
                   .dilations = call.integers("dilations")};
  Shape extents;
  for (const Spread &axis : spreads) {
    window.before.push_back(axis.before);
    extents.push_back(axis.output());
  }
  return {transposed_convolution(x, filters, call.optional_input(2), window, extents,
                                 call.integer("group", 1))};
}

Results import_max_unpool(Call &call) {
  const Array x = call.input(0);
  const auto window = call.required<std::vector<int64_t>>("kernel_shape");
  Shape shape = {x.extent(0), x.extent(1)};
  for (const Spread &axis : spreads_of(call, positions_of(x), {window.begin(), window.end()})) {
    shape.push_back(axis.output());
  }
  const Shape count = {element_count(x.shape())};
  const Array zeros = call.builder().filled(x.type(), {element_count(shape)}, 0);
  const Array result = reshape(
      scatter(zeros, reshape(call.indices(1, zeros.extent(0)), count), reshape(x, count), 0),
      shape);
  if (!call.has_input(2)) {
    return {result};
  }
  Shape after = call.extents(2);
  for (size_t axis = 0; axis < std::min(after.size(), shape.size()); ++axis) {
    after[axis] = after[axis] - shape[axis];
  }
  return {pad(result, Shape(shape.size(), 0), after, 0)};
}

Results import_columns_to_image(Call &call) {
  const Array x = input_of_rank(call, 0, 3);
  const Shape image = call.extents(1);
  const Shape window = call.extents(2);
  const std::vector<Spread> spreads = spreads_of(call, image, window);
  Shape counts;
  Shape padded;
  Shape before = {0, 0};
  Shape after = {0, 0};
  for (const Spread &axis : spreads) {
    padded.push_back(axis.before + axis.input + axis.after);
    counts.push_back((padded.back() - axis.span()) / axis.stride + 1);
    before.push_back(-axis.before);
    after.push_back(-axis.after);
  }
  const Shape elements = joined({window, counts});
  const Indices axes = axes_of(elements);
  Indices places;
  for (size_t k = 0; k < spreads.size(); ++k) {
    places.push_back(axes[k] * spreads[k].dilation + axes[window.size() + k] * spreads[k].stride);
  }
  const Shape channels = {x.extent(0), x.extent(1) / element_count(window)};
  const Array updates = reshape(x, joined({channels, {element_count(elements)}}));
  const Array indices =
      reshape(call.builder().iota(elements, flatten(places, padded)), {element_count(elements)});
  const Array zeros =
      call.builder().filled(x.type(), joined({channels, {element_count(padded)}}), 0);
  const Array sums = scatter(zeros, broadcast(indices, updates.shape()), updates, 2, Op::add);
  return {pad(reshape(sums, joined({channels, padded})), before, after, 0)};
}

}  // namespace

Importers window_importers() {
  return {
      {"AveragePool", 1, 1, import_average_pool},
      {"CausalConvWithState", 27, 4, import_causal_convolution},
      {"Col2Im", 18, 3, import_columns_to_image},
      {"Conv", 1, 3, import_conv},
      {"ConvTranspose", 1, 3, import_transposed_convolution},
      {"LpPool", 2, 1, import_lp_pool},
      {"MaxPool", 1, 1, import_max_pool},
      {"MaxUnpool", 9, 3, import_max_unpool},
  };
}

}  // namespace frit::onnx
