#include "quantize/rounding.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "ir/index_map.h"
#include "system/parallel.h"

namespace frit::tools {
namespace {

using Floats = std::span<float>;
using Bytes = std::vector<std::byte>;

void for_each_column(const Layer &layer, const std::function<void(int64_t, Floats)> &visit) {
  constexpr int64_t together = 64;
  const int64_t columns = layer.columns();
  run_in_parallel((columns - 1) / together + 1, [&](size_t task) {
    std::vector<float> room(layer.depth());
    const int64_t first = static_cast<int64_t>(task) * together;
    for (int64_t column = first; column < std::min(first + together, columns); ++column) {
      visit(column, room);
    }
  });
}

class ColumnReader {
 public:
  ColumnReader(const Layer &layer, Tensor weight) : weight_(std::move(weight)) {
    std::vector<int64_t> index(layer.shape.size());
    for (int64_t step = 0; step < layer.depth(); ++step) {
      int64_t rest = step;
      for (size_t axis = index.size(); axis-- > 1; rest /= layer.shape[axis].evaluate({})) {
        index[axis] = rest % layer.shape[axis].evaluate({});
      }
      offsets_.push_back(layer.address.evaluate({}, index));
    }
    index[0] = 1;
    stride_ = layer.address.evaluate({}, index) - offsets_.back();
  }

  void read(int64_t column, Floats values) const {
    const std::byte *data = weight_.bytes().data();
    for (size_t step = 0; step < values.size(); ++step) {
      const int64_t place = column * stride_ + offsets_[step];
      uint16_t half = 0;
      if (weight_.type() == ElementType::f32) {
        std::memcpy(&values[step], data + 4 * place, 4);
      } else if (weight_.type() == ElementType::bf16) {
        std::memcpy(&half, data + 2 * place, 2);
        values[step] = std::bit_cast<float>(uint32_t{half} << 16);
      } else {
        values[step] = static_cast<float>(weight_.real(place));
      }
    }
  }

 private:
  Tensor weight_;
  std::vector<int64_t> offsets_;
  int64_t stride_ = 0;
};

// Ties go to even, as they do in an addition.
float nearest(float value, float low, float high) {
  constexpr float whole = 0x1.8p23F;
  return (std::min(std::max(value, low), high) + whole) - whole;
}

// To bf16: away from zero, so that no code is clipped, or else to nearest.
float as_stored(float scale, bool rounds_up) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + (rounds_up ? 0xffff : 0x8000)) &
                              0xffff0000);
}

float largest_of(Floats values) {
  float low = 0;
  float high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (size_t step = 0; step < values.size(); ++step) {  // NOLINT(modernize-loop-convert)
    low = std::min(low, values[step]);
    high = std::max(high, values[step]);
  }
  return high > -low ? high : low;
}

// The largest weight goes near -8, the one code that has no opposite. Of some such roundings this
// takes that which leaves the least error, once its scale is fitted by least squares.
// With no `given` importance, a large weight counts for more, since a model leans on those.
float four_bit_scale(Floats values, const float *given) {
  const float largest = largest_of(values);
  std::array<float, group_length> importance = {};
  for (size_t step = 0; step < values.size(); ++step) {
    const float share = values[step] / largest;
    importance.at(step) = given != nullptr ? given[step] : 0.1F + share * share;
  }
  float best = 0;
  float most_explained = 0;
  for (int trial = -4; trial <= 6 && std::isnormal(largest / 16); ++trial) {
    const float inverse = -(8 + static_cast<float>(trial) / 4) / largest;
    float along = 0;
    float squares = 0;
#pragma omp simd reduction(+ : along, squares)
    for (size_t step = 0; step < values.size(); ++step) {
      const float code = nearest(values[step] * inverse, -8, 7);
      along += importance[step] * code * (values[step] / largest);
      squares += importance[step] * code * code;
    }
    if (along * along > most_explained * squares) {
      most_explained = along * along / squares;
      best = along / squares * largest;
    }
  }
  return as_stored(best, false);
}

// As in GPTQ, each weight's rounding error is made up for by those after it, as far as their inputs
// follow its own. Only the weights of one square of the moments do so for each other.
class Feedback {
 public:
  Feedback(const Layer &layer, const std::vector<float> &smoothing)
      : side_(layer.statistics && !layer.statistics->moments.empty() ? moment_side(layer) : 0),
        importance_(layer.depth(), 1) {
    if (layer.statistics && side_ > 0) {
      shares_.resize(layer.depth() * side_);
      run_in_parallel(layer.depth() / side_, [&](size_t square) {
        factor(layer.statistics->moments, smoothing, static_cast<int64_t>(square) * side_);
      });
    }
  }

  const float *importance(int64_t first) const { return side_ > 0 ? &importance_[first] : nullptr; }

  void pass_on(Floats values, int64_t step, float error) const {
    if (side_ > 0) {
      const int64_t first = step / side_ * side_;
      const float *shares = &shares_[step * side_];
      for (int64_t later = step - first + 1; later < side_; ++later) {
        values[first + later] -= error * shares[later];
      }
    }
  }

 private:
  // Inverts the square by sweeps from its last channel on. Once the channels after one are swept,
  // its row has how it follows from them.
  void factor(const std::vector<float> &moments, const std::vector<float> &smoothing,
              int64_t first) {
    std::vector<double> square(side_ * side_);
    const auto at = [&](int64_t row, int64_t column) -> double & {
      return square[row * side_ + column];
    };
    double trace = 0;
    for (int64_t row = 0; row < side_; ++row) {
      for (int64_t column = 0; column < side_; ++column) {
        at(row, column) =
            moments[(first + row) * side_ + column] /
            (smoothing.empty() ? 1 : smoothing[first + row] * smoothing[first + column]);
      }
      trace += at(row, row);
    }
    if (!std::isnormal(trace)) {
      return;
    }
    // Few samples show likenesses that are not there, so each channel is given some noise of its
    // own.
    for (int64_t row = 0; row < side_; ++row) {
      at(row, row) = (at(row, row) * 1.1) + 0.01 * trace / static_cast<double>(side_);
      importance_[first + row] = static_cast<float>(at(row, row) / trace);
    }
    for (int64_t pivot = side_; pivot-- > 0;) {
      for (int64_t later = pivot + 1; later < side_; ++later) {
        shares_[(first + pivot) * side_ + later] = static_cast<float>(-at(pivot, later));
      }
      for (int64_t row = 0; row < pivot; ++row) {
        const double share = at(row, pivot) / at(pivot, pivot);
        for (int64_t column = 0; column < side_; ++column) {
          at(row, column) -= share * at(pivot, column);
        }
        at(row, pivot) = share;
      }
    }
  }

  int64_t side_;
  std::vector<float> importance_;
  std::vector<float> shares_;
};

class Rounder {
 public:
  Rounder(const Layer &layer, Format format, bool limits_pairs)
      : format_(format),
        limits_pairs_(limits_pairs && format.quantizes_rows),
        channels_(layer.channels()),
        length_(format.quantizes_rows ? layer.depth() : group_length),
        smoothing_(format.quantizes_rows ? coding_of(layer, format.type).smoothing
                                         : std::vector<float>()),
        feedback_(layer, smoothing_) {}

  // Leaves the codes in `values`.
  void round(Floats values, std::byte *scales) const {
    for (size_t step = 0; step < smoothing_.size(); ++step) {
      values[step] *= smoothing_[step];
    }
    const int width = bytes_of(scales_type(format_));
    for (int64_t first = 0; first < std::ssize(values); first += length_, scales += width) {
      const Floats group = values.subspan(first, std::min(length_, std::ssize(values) - first));
      const float scale = scale_of(group, first);
      std::memcpy(scales, reinterpret_cast<const std::byte *>(&scale) + sizeof scale - width,
                  width);
      for (int64_t step = first; step < first + std::ssize(group); ++step) {
        const float code = code_of(values, step, std::isnormal(scale) ? values[step] / scale : 0);
        feedback_.pass_on(values, step, values[step] - code * scale);
        values[step] = code;
      }
    }
  }

 private:
  bool ends_pair(int64_t step) const { return limits_pairs_ && step % channels_ % 2 == 1; }

  float scale_of(Floats group, int64_t first) const {
    if (format_.type.bits == 4) {
      return four_bit_scale(group, feedback_.importance(first));
    }
    float largest = std::abs(largest_of(group));
    for (int64_t step = 1; !format_.type.is_real && limits_pairs_ && step < std::ssize(group);
         ++step) {
      largest =
          ends_pair(step) ? std::max(largest, std::abs(group[step - 1] + group[step])) : largest;
    }
    const float scale = largest / (format_.type.is_real ? 448 : 127);
    return format_.quantizes_rows ? scale : as_stored(scale, true);
  }

  float code_of(Floats codes, int64_t step, float scaled) const {
    if (format_.type.is_real) {
      // Adding a number whose last place is the code's rounds it.
      const float power = std::bit_cast<float>(std::bit_cast<uint32_t>(scaled) & 0x7f800000);
      const float large = std::max(power, 0x1p-6F) * 0x1.8p20F;
      return (std::clamp(scaled, -448.0F, 448.0F) + large) - large;
    }
    if (ends_pair(step)) {
      return nearest(scaled, std::max(-127.0F, -128 - codes[step - 1]),
                     std::min(127.0F, 128 - codes[step - 1]));
    }
    return format_.type.bits == 4 ? nearest(scaled, -8, 7) : nearest(scaled, -127, 127);
  }

  Format format_;
  bool limits_pairs_;
  int64_t channels_;
  int64_t length_;
  std::vector<float> smoothing_;
  Feedback feedback_;
};

void store_codes(Floats codes, CodeType type, std::byte *bytes) {
  for (size_t step = 0; step < codes.size(); ++step) {
    if (type.is_real) {
      // So small a float has the code's exponent and fraction.
      const auto bits = std::bit_cast<uint32_t>(codes[step] * 0x1p-120F);
      bytes[step] = static_cast<std::byte>((bits >> 24 & 0x80) | (bits >> 20 & 0x7f));
    } else if (type.bits == 4) {
      bytes[step / 2] |=
          static_cast<std::byte>((static_cast<int>(codes[step]) + 8) << step % 2 * 4);
    } else {
      bytes[step] = static_cast<std::byte>(static_cast<int>(codes[step]));
    }
  }
}

Tensor filled_by_columns(const Layer &layer, const std::function<void(int64_t, Floats)> &fill) {
  Bytes bytes(layer.columns() * layer.depth() * sizeof(float));
  for_each_column(layer, [&](int64_t column, Floats values) {
    fill(column, values);
    std::memcpy(&bytes[column * values.size_bytes()], values.data(), values.size_bytes());
  });
  return {ElementType::f32, {layer.columns(), layer.depth()}, std::move(bytes)};
}

}  // namespace

ElementType codes_type(Format format) {
  return format.type.is_real     ? ElementType::f8e4m3
         : format.type.bits == 4 ? ElementType::u8
                                 : ElementType::i8;
}

Shape codes_shape(const Layer &layer, Format format) {
  return {layer.columns(), ceil_divide(layer.depth() * format.type.bits, 8)};
}

ElementType scales_type(Format format) {
  return format.quantizes_rows ? ElementType::f32 : ElementType::bf16;
}

Shape scales_shape(const Layer &layer, Format format) {
  return {layer.columns(), format.quantizes_rows ? 1 : ceil_divide(layer.depth(), group_length)};
}

int64_t moment_side(const Layer &layer) {
  int64_t side = layer.is_convolution() || layer.is_table ? 0 : 8 * group_length;
  while (side > 0 && layer.depth() % side != 0) {
    side -= group_length;
  }
  return side;
}

std::optional<QuantizedWeight> round_weight(const Layer &layer, const Tensor &weight, Format format,
                                            bool limits_pairs) {
  const std::vector<int64_t> codes_extents = static_extents(codes_shape(layer, format)).value();
  const std::vector<int64_t> scales_extents = static_extents(scales_shape(layer, format)).value();
  const int64_t scale_bytes = scales_extents[1] * bytes_of(scales_type(format));
  Bytes codes(layer.columns() * codes_extents[1]);
  Bytes scales(layer.columns() * scale_bytes);
  const ColumnReader reader(layer, weight);
  const Rounder rounder(layer, format, limits_pairs);
  std::atomic<bool> is_finite = true;
  for_each_column(layer, [&](int64_t column, Floats values) {
    reader.read(column, values);
    // So large a weight is a mask, and its scale would overflow.
    if (!std::ranges::all_of(values, [](float value) { return std::abs(value) < 0x1p100F; })) {
      is_finite = false;
      return;
    }
    rounder.round(values, &scales[column * scale_bytes]);
    store_codes(values, format.type, &codes[column * codes_extents[1]]);
  });
  if (!is_finite) {
    return std::nullopt;
  }
  return QuantizedWeight{{codes_type(format), codes_extents, std::move(codes)},
                         {scales_type(format), scales_extents, std::move(scales)}};
}

Tensor matrix_of(const Layer &layer, const Tensor &weight) {
  const ColumnReader reader(layer, weight);
  return filled_by_columns(layer,
                           [&](int64_t column, Floats values) { reader.read(column, values); });
}

Tensor matrix_of(const Layer &layer, const QuantizedWeight &weight, Format format) {
  const std::vector<float> smoothing =
      format.quantizes_rows ? coding_of(layer, format.type).smoothing : std::vector<float>();
  const int64_t length = format.quantizes_rows ? layer.depth() : group_length;
  return filled_by_columns(layer, [&](int64_t column, Floats values) {
    const int64_t start = column * weight.codes.extents()[1];
    double scale = 0;
    for (int64_t step = 0; step < std::ssize(values); ++step) {
      scale = step % length == 0
                  ? weight.scales.real(column * weight.scales.extents()[1] + step / length)
                  : scale;
      const double code =
          format.type.bits == 4
              ? static_cast<double>((weight.codes.integer(start + step / 2) >> step % 2 * 4 & 15) -
                                    8)
              : weight.codes.real(start + step);
      values[step] = static_cast<float>(code * scale / (smoothing.empty() ? 1 : smoothing[step]));
    }
  });
}

}  // namespace frit::tools
