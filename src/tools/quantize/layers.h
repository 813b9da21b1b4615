#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/codes.h"

namespace frit::tools {

// What samples show of a layer's input, whose rows are a matmul's or a convolution's images.
struct Statistics {
  std::vector<float> lows;  // by channel
  std::vector<float> highs;
  double rows = 0;
  double squared_ranges = 0;  // summed over the rows
  // Of a matmul: the sums of products of two channels, in squares along the diagonal.
  std::vector<float> moments;
  double products = 0;  // of the layer, in all the calls
  int calls = 0;
};

// A matrix of weights, and what reads it. Its depth has the channels of each tap in turn.
struct Layer {
  struct Use {
    size_t entry = 0;
    Value contraction = 0;
  };

  std::string weight;
  std::string name;  // that of the weight, unless several layers have parts of it
  Shape shape;       // [columns, taps..., channels]
  Dim address;       // in the weight, over those axes
  std::vector<Use> uses;
  bool is_table = false;  // if so it is the whole weight, and a gather takes rows of it
  bool is_grouped = false;
  // If not, as after an activation, a rare row may lie far beyond any sample's.
  bool has_steady_rows = true;
  std::optional<Statistics> statistics;
  std::optional<float> input_bound;  // on the size of its elements, whatever the model is given

  int64_t columns() const { return shape.front().evaluate({}); }
  int64_t channels() const { return shape.back().evaluate({}); }
  int64_t depth() const { return element_count(shape).evaluate({}) / columns(); }
  bool is_convolution() const { return shape.size() > 2; }
};

// Those that are large enough to gain, in the order of their first uses.
std::vector<Layer> layers_of(const Model &model);

// A weight of 4 or 8 bits shares a scale with so many neighbours along the depth.
constexpr int64_t group_length = 32;

struct Format {
  CodeType type;
  // If so, the input has that type too, and the weights have one scale a column.
  bool quantizes_rows = false;

  bool operator==(const Format &) const = default;
};

// How a layer's input becomes codes.
struct RowCoding {
  // What each channel is divided by, and its weights multiplied by. Empty if none is.
  std::vector<float> smoothing;
  // Unless each row finds its own at run time.
  struct Fixed {
    float scale = 1;
    int zero = 0;
  };
  std::optional<Fixed> fixed;
};

RowCoding coding_of(const Layer &layer, CodeType type);

}  // namespace frit::tools
