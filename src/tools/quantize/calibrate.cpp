#include "quantize/calibrate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "driver/progress.h"
#include "ir/compose.h"
#include "ir/error.h"
#include "ir/regions.h"
#include "quantize/rounding.h"
#include "quantize/trial.h"

namespace frit::tools {
namespace {

std::string output_name(const char *figure, Value value) {
  return fmt::format("frit.{}.{}", figure, value);
}

// The model works the figures out itself, so only those leave it.
void add_figures(Graph &graph, Value input, int64_t side) {
  const auto add = [&](const char *figure, Value value) {
    graph.outputs.push_back({output_name(figure, input), value});
  };
  const Shape shape = graph[input].shape;
  const Dim count = element_count({shape.begin(), shape.end() - 1});
  const Value rows = reshape(graph, cast(graph, input, ElementType::f32), {count, shape.back()});
  const Value channels = matrix_transpose(graph, rows);
  add("lows", reduced(graph, channels, "minimum"));
  add("highs", reduced(graph, channels, "maximum"));
  const Value ranges =
      graph.add(Op::subtract, {reduced(graph, rows, "maximum"), reduced(graph, rows, "minimum")});
  add("ranges", reduced(graph, graph.add(Op::multiply, {ranges, ranges}), "add"));
  add("rows", iota(graph, {}, count));
  if (side > 0) {
    const Value parts =
        transpose(graph, reshape(graph, rows, {count, shape.back() / side, side}), {1, 0, 2});
    add("moments", graph.add(Op::matmul, {matrix_transpose(graph, parts), parts}));
  }
}

void merge(std::vector<float> &figures, const Tensor &more, float (*combine)(float, float)) {
  figures.resize(more.size());
  for (size_t index = 0; index < figures.size(); ++index) {
    figures[index] =
        combine(figures[index], static_cast<float>(more.real(static_cast<int64_t>(index))));
  }
}

void note(Layer &layer, const Tensors &outputs, Value input, Value contraction) {
  const auto figure = [&](const char *name) { return outputs.at(output_name(name, input)); };
  if (figure("rows").integer(0) == 0 || !std::isfinite(figure("ranges").real(0))) {
    return;
  }
  Statistics &seen = layer.statistics ? *layer.statistics : layer.statistics.emplace();
  merge(seen.lows, figure("lows"),
        [](float first, float second) { return std::min(first, second); });
  merge(seen.highs, figure("highs"),
        [](float first, float second) { return std::max(first, second); });
  if (moment_side(layer) > 0 && outputs.contains(output_name("moments", input))) {
    merge(seen.moments, figure("moments"),
          [](float first, float second) { return first + second; });
  }
  seen.squared_ranges += figure("ranges").real(0);
  seen.rows += figure("rows").real(0);
  seen.products +=
      outputs.at(output_name("results", contraction)).real(0) * static_cast<double>(layer.depth());
  ++seen.calls;
}

}  // namespace

void calibrate(const CompileOptions &options, const ImportedModel &source,
               const std::vector<Sample> &samples, std::vector<Layer> &layers) {
  ImportedModel measuring = source;
  std::vector<std::vector<Value>> regions;
  for (const Entry &entry : source.model.entries) {
    regions.push_back(regions_of(entry.graph));
  }
  std::set<std::pair<size_t, Value>> measured;
  for (const Layer &layer : layers) {
    for (const auto &[entry, contraction] : layer.uses) {
      Graph &graph = measuring.model.entries[entry].graph;
      const Value input = graph[contraction].operands[0];
      if (regions[entry][contraction] != outermost ||
          std::ranges::count(samples, entry, &Sample::entry) == 0) {
        continue;
      }
      graph.outputs.push_back({output_name("results", contraction),
                               iota(graph, {}, element_count(graph[contraction].shape))});
      if (measured.emplace(entry, input).second) {
        add_figures(graph, input, moment_side(layer));
      }
    }
  }

  Trial trial(options, measuring, Precision::f32);
  ProgressBar progress("Calibrating", samples.size());
  for (const Sample &sample : samples) {
    const Tensors outputs = trial.run(sample);
    for (Layer &layer : layers) {
      for (const auto &[entry, contraction] : layer.uses) {
        if (entry == sample.entry && outputs.contains(output_name("results", contraction))) {
          note(layer, outputs, source.model.entries[entry].graph[contraction].operands[0],
               contraction);
        }
      }
    }
    progress.advance();
  }
}

}  // namespace frit::tools
