// A complex number is a last axis of 2, and a real one may have an axis of 1 in its place.

#include <cmath>

#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

Complex parts_of(const Array &x) {
  if (x.rank() < 2 || (x.extent(-1) != 1 && x.extent(-1) != 2)) {
    fail("the last axis of {} must hold a real or a complex number", x.text());
  }
  return {take(x, Dim(0), -1),
          x.extent(-1) == 2 ? std::optional(take(x, Dim(1), -1)) : std::nullopt};
}

Array joined_parts(const Complex &x, ElementType type) {
  return cast(stacked({x.real, x.imaginary.value()}, -1), type);
}

// Of a half spectrum. Each frequency but 0 and the highest stands for its mirror image too.
Array with_mirror_images(const Array &half, int axis, const Dim &length) {
  Builder &builder = half.builder();
  const Array frequency = positions(builder, half.shape(), axis);
  const Array is_alone = equal(frequency, 0) | equal(frequency * 2, whole(builder, length));
  return select(is_alone, half, half * 2);
}

Results import_dft(Call &call) {
  Array x = float_input(call, 0);
  const int axis = x.axis(call.opset() < 20   ? call.integer("axis", 1)
                          : call.has_input(2) ? call.known_integer(2)
                                              : -2);
  if (axis == x.rank() - 1) {
    fail("the last axis of {} holds the parts of a number, and cannot be transformed", x.text());
  }
  const bool is_inverse = call.flag("inverse");
  const bool is_one_sided = call.flag("onesided");
  const bool gives_reals = is_inverse && is_one_sided;
  const Dim length = call.has_input(1) ? call.extent(1)
                     : gives_reals     ? 2 * (x.extent(axis) - 1)
                                       : x.extent(axis);
  x = widened(slice(x, axis, 0, min(x.extent(axis), gives_reals ? length / 2 + 1 : length)));
  const Complex terms =
      fourier(parts_of(gives_reals ? with_mirror_images(x, axis, length) : x), axis, length,
              is_one_sided && !is_inverse ? length / 2 + 1 : length, is_inverse ? 1 : -1);
  const Array result = gives_reals ? stacked({terms.real}, -1) : joined_parts(terms, x.type());
  return {cast(is_inverse ? result / cast(whole(call.builder(), length), x.type()) : result,
               call.input(0).type())};
}

// ONNX has no atan2, so models take a phase by dividing one part by the other. Where both cancel,
// the order of their sums would decide whether that is NaN. So a real part of 0 gets far less than
// its rounding error, and only silence is left with no phase.
Complex with_phases(Complex terms, int axis) {
  const Array least = unary(Op::abs, slice(terms.real, axis, 0, 1)) * 0x1p-60;
  terms.real = select(equal(terms.real, 0), least, terms.real);
  return terms;
}

Results import_stft(Call &call) {
  const Array given = float_input(call, 0);
  const Array signal = given.rank() == 2 ? stacked({given}, -1) : input_of_rank(call, 0, 3);
  const int64_t step = call.known_integer(1);
  const Dim length = call.has_input(3)   ? call.extent(3)
                     : call.has_input(2) ? call.input(2).extent(0)
                                         : signal.extent(1);
  if (step < 1) {
    fail("its frame_step must be positive, but is {}", step);
  }
  const Shape shape = {signal.extent(0), max((signal.extent(1) - length) / step + 1, 0), length,
                       signal.extent(2)};
  const Indices axes = axes_of(shape);
  Array frames = widened(reindex(signal, shape, {axes[0], axes[1] * step + axes[2], axes[3]}));
  if (call.has_input(2)) {
    frames = frames * along(call.input(2), 2, 4);
  }
  const Dim count = call.flag("onesided", true) ? length / 2 + 1 : length;
  return {
      joined_parts(with_phases(fourier(parts_of(frames), 2, length, count, -1), 2), signal.type())};
}

// Triangles between neighbouring frequencies that are evenly spaced in mels, each moved to a bin.
Results import_mel_weights(Call &call) {
  Builder &builder = call.builder();
  const auto real = [&](size_t index) {
    return cast(reshape(call.input(index), {}), ElementType::f64);
  };
  const auto in_mels = [&](size_t index) { return unary(Op::log, real(index) / 700 + 1); };
  const Dim bands = call.known_integer(0);
  const Shape shape = {call.known_integer(1) / 2 + 1, bands};
  const Array spacing = (in_mels(4) - in_mels(3)) / (real(0) + 2);
  const auto bin_of = [&](int offset) {
    const Array mels = (positions(builder, shape, 1) + offset) * spacing + in_mels(3);
    return unary(Op::floor, (real(1) + 1) * ((unary(Op::exp, mels) - 1) * 700) / real(2));
  };
  const Array bin = positions(builder, shape, 0);
  const Array low = bin_of(0);
  const Array centre = bin_of(1);
  const Array high = bin_of(2);
  const Array slope =
      select(less(bin, centre), (bin - low) / (centre - low), (high - bin) / (high - centre));
  const Array weights = select(equal(bin, centre), 1, maximum(slope, 0));
  return {cast(weights, element_type_of(call.integer("output_datatype", 1)))};
}

}  // namespace

Importers signal_importers() {
  return {
      {"DFT", 17, 3, import_dft},
      {"MelWeightMatrix", 17, 5, import_mel_weights},
      {"STFT", 17, 4, import_stft},
  };
}

}  // namespace frit::onnx
