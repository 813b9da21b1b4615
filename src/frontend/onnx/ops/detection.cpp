#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// The least corner and then the greatest.
Array corners_of(const Array &boxes, bool are_centred) {
  const Array first = slice(boxes, 2, 0, 2);
  const Array second = slice(boxes, 2, 2, 2);
  return are_centred ? concat({first - second / 2, first + second / 2}, 2)
                     : concat({minimum(first, second), maximum(first, second)}, 2);
}

Results import_suppression(Call &call) {
  Builder &builder = call.builder();
  const auto scalar = [&](size_t index, ElementType type) {
    return call.has_input(index) ? reshape(call.input(index), {}) : builder.filled(type, {}, 0);
  };
  const Array boxes = corners_of(input_of_rank(call, 0, 3), call.flag("center_point_box"));
  const Array scores = input_of_rank(call, 1, 3);
  const Array threshold = scalar(3, ElementType::f32);
  std::optional<Array> candidates;
  if (call.has_input(4)) {
    candidates = less(scalar(4, ElementType::f32), scores);
  }
  std::optional<Array> most = scalar(2, ElementType::i64);
  if (call.is_known(2) && call.dims(2).front().range().min >= scores.extent(2).range().max) {
    most.reset();
  }
  const Array is_fraction = less_equal(0, threshold) & less_equal(threshold, 1);
  return {suppress_overlaps(boxes, scores, call.checked(threshold, is_fraction, Fault::domain),
                            candidates, most)};
}

Results import_roi_align(Call &call) {
  const bool is_aligned =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return {roi_align(float_input(call, 0), float_input(call, 1), input_of_rank(call, 2, 1),
                    {.height = call.integer("output_height", 1),
                     .width = call.integer("output_width", 1),
                     .scale = call.real("spatial_scale", 1),
                     .samples = call.integer("sampling_ratio", 0),
                     .is_aligned = is_aligned,
                     .takes_maximum = call.choice("mode", {"avg", "max"}) == "max"})};
}

}  // namespace

Importers detection_importers() {
  return {
      {"NonMaxSuppression", 10, 5, import_suppression},
      {"RoiAlign", 10, 3, import_roi_align},
  };
}

}  // namespace frit::onnx
