#include <algorithm>
#include <map>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

Results import_gather(Call &call) {
  const Array x = call.input(0);
  const Array indices = call.input(1);
  const int64_t axis = call.integer("axis", 0);
  if (indices.rank() == 0 && is_integer(indices.type()) && call.is_known(1)) {
    return {take(x, call.dims(1).front(), axis)};
  }
  return {take(x, indices, axis)};
}

Results import_gather_elements(Call &call) {
  return {gather(call.input(0), call.input(1), call.integer("axis", 0))};
}

Results import_gather_nd(Call &call) {
  return {gather_points(call.input(0), call.input(1), call.integer("batch_dims", 0))};
}

std::optional<Op> reduction_of(Call &call) {
  static const std::map<std::string, std::optional<Op>> combines = {
      {"none", std::nullopt}, {"add", Op::add},     {"mul", Op::multiply},
      {"min", Op::minimum},   {"max", Op::maximum},
  };
  return combines.at(call.choice("reduction", {"none", "add", "mul", "min", "max"}));
}

Results import_scatter_elements(Call &call) {
  return {scatter(call.input(0), call.input(1), call.input(2), call.integer("axis", 0),
                  reduction_of(call))};
}

Results import_scatter_nd(Call &call) {
  return {scatter_points(call.input(0), call.input(1), call.input(2), reduction_of(call))};
}

Results import_pad(Call &call) {
  const Array x = call.input(0);
  const Axes axes = call.has_input(3) ? call.known_integers(3) : axes_from(x, 0);
  const Shape pads = call.dims("pads", 11, 1).value_or(Shape());
  if (pads.size() != 2 * axes.size()) {
    fail("{} axes of {} need {} pads, not {}", axes.size(), x.text(), 2 * axes.size(),
         text_of(pads));
  }
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t index = 0; index < axes.size(); ++index) {
    before[x.axis(axes[index])] = pads[index];
    after[x.axis(axes[index])] = pads[axes.size() + index];
  }
  const double attribute = call.opset() < 11 ? call.real("value", 0) : 0;
  const std::string mode = call.choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == "constant") {
    return {call.has_input(2) ? pad(x, before, after, call.input(2))
                              : pad(x, before, after, attribute)};
  }
  static const std::map<std::string, PadMode> modes = {
      {"edge", PadMode::edge}, {"reflect", PadMode::reflect}, {"wrap", PadMode::wrap}};
  return {pad(x, before, after, modes.at(mode))};
}

Results import_concat(Call &call) {
  return {concat(call.inputs_of_one_type(), call.required<int64_t>("axis"))};
}

Results import_trilu(Call &call) {
  Builder &builder = call.builder();
  const Array x = call.input(0);
  const Shape matrix = {x.extent(-2), x.extent(-1)};
  const Indices axes = axes_of(matrix);
  const Array diagonal = builder.iota(matrix, axes[1] - axes[0]);
  const Operand limit = call.has_input(1) ? Operand(reshape(call.input(1), {})) : Operand(0);
  const Array is_kept =
      call.flag("upper", true) ? less_equal(limit, diagonal) : less_equal(diagonal, limit);
  return {select(is_kept, x, builder.filled(x.type(), {}, 0))};
}

Results import_tensor_scatter(Call &call) {
  const Array cache = call.input(0);
  const Array update = call.input(1);
  const int axis = cache.axis(call.integer("axis", -2));
  if (axis == 0 || update.rank() != cache.rank()) {
    fail("cannot write {} into {} along axis {}", update.text(), cache.text(), axis);
  }
  Array places = positions(call.builder(), update.shape(), axis);
  if (call.has_input(2)) {
    places = places + along(call.input(2), 0, cache.rank());
  }
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    places = modulo(places, whole(call.builder(), cache.extent(axis)));
  } else if (call.has_input(2)) {
    const Array end = whole(call.builder(), cache.extent(axis));
    const Array is_inside = less_equal(0, places) & less(places, end);
    places = call.checked(select(is_inside, places, end), is_inside, Fault::index);
  }
  return {scatter(cache, broadcast(places, update.shape()), update, axis)};
}

Results import_center_crop_pad(Call &call) {
  const Array x = call.input(0);
  const Axes axes = call.find<Axes>("axes").value_or(axes_from(x, 0));
  const Shape extents = call.extents(1);
  if (extents.size() != axes.size()) {
    fail("{} axes need as many extents, not {}", axes.size(), text_of(extents));
  }
  Array result = x;
  for (size_t index = 0; index < axes.size(); ++index) {
    const Dim growth = extents[index] - result.extent(axes[index]);
    const Dim before = max(growth, 0) / 2 - max(-growth, 0) / 2;
    result = pad_axis(result, axes[index], before, growth - before, 0);
  }
  return {result};
}

// Those of a constant are a constant.
Array positions_of_truth(const Call &call, const Array &mask) {
  const Numbers numbers = call.scope().numbers_of(mask).value_or(Numbers());
  std::vector<int64_t> kept;
  for (int64_t index = 0; index < std::ssize(numbers); ++index) {
    const auto *whole = std::get_if<Dim>(&numbers[index]);
    if (whole != nullptr && !whole->constant()) {
      return true_positions(mask);
    }
    if (whole != nullptr ? *whole != 0 : std::get<double>(numbers[index]) != 0) {
      kept.push_back(index);
    }
  }
  return numbers.empty() && element_count(mask.shape()) != 0
             ? true_positions(mask)
             : call.builder().constant(
                   Tensor::of_integers(ElementType::i64, {std::ssize(kept)}, kept));
}

Results import_compress(Call &call) {
  const std::optional<int64_t> axis = call.find<int64_t>("axis");
  const Array x = call.input(0);
  return {take(axis ? x : reshape(x, {element_count(x.shape())}),
               positions_of_truth(call, input_of_rank(call, 1, 1)), axis.value_or(0))};
}

Results import_non_zero(Call &call) {
  const Array x = call.input(0);
  return {transpose(coordinates_of(positions_of_truth(call, x), x.shape()), {1, 0})};
}

Results import_unique(Call &call) {
  const std::optional<int64_t> axis = call.find<int64_t>("axis");
  const Array x = call.input(0);
  const auto [values, first, inverse, counts] =
      unique(axis ? x : reshape(x, {element_count(x.shape())}), axis.value_or(0),
             call.flag("sorted", true) ? UniqueOrder::sorted : UniqueOrder::as_found);
  return {values, first, inverse, counts};
}

Results import_one_hot(Call &call) {
  Builder &builder = call.builder();
  const Array count = cast(reshape(call.input(1), {}), ElementType::i64);
  // A float that is a weight is known only as it is, and not through a cast.
  const Number number = call.is_known(1) ? call.known_number(1) : size_from(count);
  const auto *real = std::get_if<double>(&number);
  if (real != nullptr && !(*real >= 0 && *real < 0x1p53)) {
    fail("its depth cannot be {}", *real);
  }
  const Dim depth = real != nullptr ? static_cast<int64_t>(*real) : std::get<Dim>(number);
  Array indices = cast(call.input(0), ElementType::i64);
  if (call.opset() >= 11) {
    indices = select(less(indices, 0), indices + count, indices);
  }
  const Array values = reshape(call.input(2), {2});
  const Array is_hot =
      equal(reshape(indices, joined({indices.shape(), {1}})), positions(builder, {depth}, 0));
  return {move_axis(select(is_hot, take(values, Dim(1), 0), take(values, Dim(0), 0)), -1,
                    call.integer("axis", -1))};
}

Results import_reverse_sequence(Call &call) {
  const Array x = call.input(0);
  const int axis = x.axis(call.integer("time_axis", 0));
  const Array lengths =
      along(call.indices(1, x.extent(axis) + 1), x.axis(call.integer("batch_axis", 1)), x.rank());
  const Array time = positions(call.builder(), x.shape(), axis);
  const Array source = select(less(time, lengths), lengths - 1 - time, time);
  return {gather(x, broadcast(source, x.shape()), axis)};
}

}  // namespace

Importers indexing_importers() {
  return {
      {"CenterCropPad", 18, 2, import_center_crop_pad},
      {"Compress", 9, 2, import_compress},
      {"Concat", 4, Importer::any_number, import_concat},
      {"Gather", 1, 2, import_gather},
      {"GatherElements", 11, 2, import_gather_elements},
      {"GatherND", 11, 2, import_gather_nd},
      {"NonZero", 9, 1, import_non_zero},
      {"OneHot", 9, 3, import_one_hot},
      {"Pad", 2, 4, import_pad},
      {"ReverseSequence", 10, 2, import_reverse_sequence},
      {"Scatter", 9, 3, import_scatter_elements},
      {"ScatterElements", 11, 3, import_scatter_elements},
      {"ScatterND", 11, 3, import_scatter_nd},
      {"TensorScatter", 24, 3, import_tensor_scatter},
      {"Trilu", 14, 2, import_trilu},
      {"Unique", 11, 1, import_unique},
  };
}

}  // namespace frit::onnx
