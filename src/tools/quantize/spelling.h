#pragma once

#include <functional>

#include "quantize/layers.h"

// Quantised layers in plain ops, as a file of the QDQ form has them.

namespace frit::tools {

// What a layer's input comes to by way of codes, in its own type, and still divided by any
// smoothing.
Value rounded_rows(Graph &graph, Value rows, const Layer &layer, CodeType type, bool narrows);
// `rows` times each channel's smoothing, or its inverse.
Value smoothed(Graph &graph, Value rows, const RowCoding &coding, bool divides);

// The matrix [columns, depth] of the weights NAME.codes and NAME.scales, in f32.
Value dequantized_matrix(Graph &graph, const Layer &layer, Format format);

// Each gets the layer's position. The first gives its matrix, or nothing to leave the layer alone.
struct Respelling {
  std::function<std::optional<Value>(Graph &, size_t)> matrix;
  std::function<Value(Graph &, size_t, Value rows)> rows;
};

Model respelled(const Model &model, const std::vector<Layer> &layers, const Respelling &respelling);

}  // namespace frit::tools
