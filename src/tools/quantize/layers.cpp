#include "quantize/layers.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/compose.h"

namespace frit::tools {
namespace {

constexpr int64_t least_depth = 16;
constexpr int64_t fewest_columns = 8;
constexpr int64_t smallest_table = 1 << 14;

// The weight that a value is a view of, and the address of its element at `indices`.
std::optional<std::pair<Value, Dim>> weight_behind(const Graph &graph, Value value,
                                                   Indices indices) {
  while (is_float(graph[value].type) && !is_fp8(graph[value].type)) {
    const Node &node = graph[value];
    if (node.op == Op::weight) {
      return std::pair(value, flatten(indices, node.shape));
    }
    if (node.op == Op::reindex) {
      indices = substitute(node.dims("indices"), indices);
    } else if (node.op != Op::cast && node.op != Op::copy) {
      break;
    }
    value = node.operands[0];
  }
  return std::nullopt;
}

// Whether it is an input or a norm, but for a scale and a shift.
bool is_steady(const Graph &graph, Value value) {
  const Node &node = graph[view_of(graph, value).source];
  if (node.op != Op::cast && node.op != Op::add && node.op != Op::multiply) {
    return node.op == Op::input || node.op == Op::layer_norm || node.op == Op::rms_norm;
  }
  std::vector<Value> varying = node.operands;
  std::erase_if(varying, [&](Value x) {
    return weight_behind(graph, x, axes_of(graph[x].shape)).has_value();
  });
  return varying.size() == 1 && is_steady(graph, varying.front());
}

std::optional<Layer> layer_of_contraction(const Graph &graph, const Node &node) {
  const Shape &right = graph[node.operands[1]].shape;
  const bool is_plain = node.op == Op::matmul
                            ? node.rank() == 2 && node.attributes.empty()
                            : node.rank() > 2 && !node.attributes.contains("winograd");
  if (!is_plain || node.type == ElementType::f64 || !static_extents(right) ||
      element_count(right) == 0) {
    return std::nullopt;
  }
  Layer layer{.shape = right,
              .is_grouped = node.op == Op::convolution && node.integer("groups") > 1};
  std::ranges::rotate(layer.shape, layer.shape.end() - 1);
  Indices indices = axes_of(layer.shape);
  std::ranges::rotate(indices, indices.begin() + 1);
  const auto weight = weight_behind(graph, node.operands[1], indices);
  if (!weight ||
      !strides_of(weight->second - weight->second.substitute(Indices(right.size())), layer.shape) ||
      layer.channels() < least_depth || layer.columns() < fewest_columns) {
    return std::nullopt;
  }
  layer.weight = graph[weight->first].text("name");
  layer.address = weight->second;
  return layer;
}

std::optional<Layer> layer_of_gather(const Graph &graph, const Node &node) {
  const Shape &data = graph[node.operands[0]].shape;
  const auto weight = weight_behind(graph, node.operands[0], axes_of(data));
  if (!weight) {
    return std::nullopt;
  }
  const Node &table = graph[weight->first];
  if (table.rank() != 2 || table.type == ElementType::f64 ||
      data[node.integer("axis")] != table.shape[0] ||
      !always_at_most(least_depth, table.shape[1]) ||
      !always_at_most(smallest_table, element_count(table.shape))) {
    return std::nullopt;
  }
  return Layer{.weight = table.text("name"),
               .shape = table.shape,
               .address = flatten(axes_of(table.shape), table.shape),
               .is_table = true};
}

}  // namespace

std::vector<Layer> layers_of(const Model &model) {
  std::vector<Layer> layers;
  std::map<std::string, size_t> positions;
  std::map<std::string, int> parts;
  for (size_t entry = 0; entry < model.entries.size(); ++entry) {
    const Graph &graph = model.entries[entry].graph;
    for (Value value = 0; value < graph.size(); ++value) {
      const Node &node = graph[value];
      std::optional<Layer> found = class_of(node.op) == OpClass::contraction
                                       ? layer_of_contraction(graph, node)
                                   : node.op == Op::gather ? layer_of_gather(graph, node)
                                                           : std::nullopt;
      if (!found) {
        continue;
      }
      const auto [position, is_new] = positions.emplace(
          found->weight + text_of(found->shape) + found->address.text(), layers.size());
      if (is_new) {
        const int part = ++parts[found->weight];
        found->name = part == 1 ? found->weight : found->weight + "." + std::to_string(part);
        layers.push_back(*found);
      }
      Layer &layer = layers[position->second];
      layer.is_table |= found->is_table;
      layer.is_grouped |= found->is_grouped;
      if (!found->is_table) {
        layer.uses.push_back({entry, value});
        layer.has_steady_rows &= is_steady(graph, node.operands[0]);
      }
    }
  }
  return layers;
}

RowCoding coding_of(const Layer &layer, CodeType type) {
  if (!layer.statistics) {
    return type.is_real && layer.input_bound
               ? RowCoding{.fixed = RowCoding::Fixed{*layer.input_bound / 448, 0}}
               : RowCoding{};
  }
  const Statistics &seen = *layer.statistics;
  const size_t channels = seen.lows.size();
  std::vector<float> sizes(channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    sizes[channel] = std::max(-seen.lows[channel], seen.highs[channel]);
  }
  const float largest = std::ranges::max(sizes);
  if (largest == 0) {
    return {};
  }
  // A float has range to spare for what the samples did not reach.
  if (type.is_real) {
    constexpr float headroom = 4;
    return {.fixed = RowCoding::Fixed{largest * headroom / 448, 0}};
  }

  // As in SmoothQuant, a channel that stands out shares its size evenly with its weights.
  RowCoding coding;
  std::vector<float> sorted = sizes;
  std::ranges::sort(sorted);
  const float usual = std::max(sorted[channels / 2], largest / 4096);
  if (!layer.is_table && !layer.is_convolution() && largest > 4 * usual) {
    for (const float size : sizes) {
      coding.smoothing.push_back(std::sqrt(std::max(size / usual, 1.0F)));
    }
  }
  float low = 0;
  float high = 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    const float divisor = coding.smoothing.empty() ? 1 : coding.smoothing[channel];
    low = std::min(low, seen.lows[channel] / divisor);
    high = std::max(high, seen.highs[channel] / divisor);
  }
  // One scale for all spares a pass over the rows, and is taken where it loses under a bit.
  const double range = std::ranges::max(seen.highs) - std::ranges::min(seen.lows);
  if (layer.is_convolution() ||
      (layer.has_steady_rows && range * range <= 4 * seen.squared_ranges / seen.rows)) {
    const float scale = (high - low) / 255;
    coding.fixed = {scale, static_cast<int>(std::lround(-low / scale))};
  }
  return coding;
}

}  // namespace frit::tools
