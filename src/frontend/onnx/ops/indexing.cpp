#include <map>

#include "frontend/onnx/importers.h"

namespace frit::onnx {
namespace {

Results import_gather(Call &call) {
  const Array x = call.input(0);
  const Array indices = call.input(1);
  const int64_t axis = call.integer("axis", 0);
  if (indices.rank() == 0 && is_integer(indices.type()) && call.is_known(1)) {
    return {take(x, call.known_dims(1).front(), axis)};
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

}  // namespace

Importers indexing_importers() {
  return {
      {"Concat", 4, Importer::any_number, import_concat},
      {"Gather", 1, 2, import_gather},
      {"GatherElements", 11, 2, import_gather_elements},
      {"GatherND", 11, 2, import_gather_nd},
      {"Pad", 2, 4, import_pad},
      {"Scatter", 9, 3, import_scatter_elements},
      {"ScatterElements", 11, 3, import_scatter_elements},
      {"ScatterND", 11, 3, import_scatter_nd},
      {"Trilu", 14, 2, import_trilu},
  };
}

}  // namespace frit::onnx
