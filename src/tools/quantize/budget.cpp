#include "quantize/budget.h"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "driver/progress.h"
#include "harness/compare.h"
#include "ir/compose.h"
#include "ir/error.h"
#include "quantize/calibrate.h"
#include "quantize/rounding.h"
#include "quantize/spelling.h"
#include "quantize/trial.h"

namespace frit::tools {
namespace {

// In microseconds, for a call of the samples' usual size.
double predicted_time(const Layer &layer, const std::optional<Format> &format,
                      const Machine &machine, double pieces) {
  const Statistics &seen = layer.statistics.value();
  const bool is_gpu = machine.target.backend == Backend::cuda;
  const double float_bytes = bytes_of(stored_type(machine.target.precision));
  const auto weights = static_cast<double>(layer.columns() * layer.depth());
  const double products = seen.products / seen.calls * pieces;
  const double inputs = seen.rows / seen.calls * pieces * static_cast<double>(layer.channels());
  // A GPU's figure is that of its halves, and float32 takes three products at half that speed.
  const double float_rate = machine.products_per_microsecond / (is_gpu && float_bytes == 4 ? 6 : 1);
  if (!format ||
      (!format->quantizes_rows && (layer.is_convolution() || (is_gpu && float_bytes == 4)))) {
    return std::max(weights * float_bytes / machine.bytes_per_microsecond, products / float_rate);
  }
  const double reading = weights * (format->type.bits + 0.5) / 8 / machine.bytes_per_microsecond;
  if (!format->quantizes_rows) {
    return std::max(reading, products / float_rate * (is_gpu ? 4 : 1.1));
  }
  return std::max(reading, products / (1.8 * machine.products_per_microsecond)) +
         machine.launch_microseconds + inputs * float_bytes / machine.bytes_per_microsecond;
}

// One compile in which each layer's weights are an input, and a flag says whether its rows are
// rounded.
class Probe {
 public:
  Probe(const CompileOptions &options, const ImportedModel &source,
        const std::vector<Layer> &layers, const Budget &budget)
      : layers_(layers),
        weights_(source.model.weights),
        limits_pairs_(budget.limits_pairs),
        formats_(layers.size()),
        trial_(options, switchable(source, budget),
               options.target.precision == Precision::tf32 ? Precision::f16
                                                           : options.target.precision) {
    for (size_t position = 0; position < layers.size(); ++position) {
      fill(position, std::nullopt);
    }
  }

  // False if the layer cannot have it.
  bool set(size_t position, const std::optional<Format> &format) {
    return formats_[position] == format || fill(position, format);
  }

  Tensors run(const Sample &sample) { return trial_.run(sample, inputs_); }

 private:
  static std::string name_of(const char *part, size_t position) {
    return fmt::format("frit.{}.{}", part, position);
  }

  ImportedModel switchable(ImportedModel source, const Budget &budget) const {
    const auto by_rows = std::ranges::find(budget.formats, true, &Format::quantizes_rows);
    std::map<std::string, Value> flags;
    const auto matrix = [&](Graph &graph, size_t position) {
      const Layer &layer = layers_[position];
      flags[name_of("flag", position)] = graph.add(
          {Op::input, ElementType::boolean, {}, {}, {{"name", name_of("flag", position)}}});
      return graph.add({Op::input,
                        ElementType::f32,
                        {layer.columns(), layer.depth()},
                        {},
                        {{"name", name_of("matrix", position)}}});
    };
    const auto rows = [&](Graph &graph, size_t position, Value plain) {
      const Layer &layer = layers_[position];
      if (by_rows == budget.formats.end() || layer.is_grouped) {
        return plain;
      }
      const Node node = graph[plain];
      const Value rounded = smoothed(graph, rounded_rows(graph, plain, layer, by_rows->type, false),
                                     coding_of(layer, by_rows->type), /*divides=*/false);
      return graph.add(Op::select,
                       {broadcast(graph, flags.at(name_of("flag", position)), node.shape),
                        cast(graph, rounded, node.type), plain});
    };
    source.model = respelled(source.model, layers_, {matrix, rows});
    return source;
  }

  bool fill(size_t position, const std::optional<Format> &format) {
    const Layer &layer = layers_[position];
    const Tensor &weight = weights_.at(layer.weight);
    const auto rounded =
        format ? round_weight(layer, weight, *format, limits_pairs_) : std::nullopt;
    if (format && !rounded) {
      return false;
    }
    inputs_[name_of("matrix", position)] =
        format && rounded ? matrix_of(layer, *rounded, *format) : matrix_of(layer, weight);
    inputs_[name_of("flag", position)] =
        Tensor::scalar(ElementType::boolean, format && format->quantizes_rows ? 1 : 0);
    formats_[position] = format;
    return true;
  }

  const std::vector<Layer> &layers_;
  const Tensors &weights_;
  bool limits_pairs_;
  std::vector<std::optional<Format>> formats_;
  Tensors inputs_;
  Trial trial_;
};

// Some samples, with the outputs that they should give.
struct Check {
  std::vector<Sample> samples;
  std::vector<Tensors> expected;

  void add(const Sample &sample, Tensors outputs) {
    samples.push_back(sample);
    std::erase_if(outputs, [](const auto &output) { return !is_float(output.second.type()); });
    if (outputs.empty()) {
      fail("--max-error is of a model's float outputs, and this one has none");
    }
    expected.push_back(std::move(outputs));
  }

  double worst_error(Probe &probe) const {
    double worst = 0;
    for (size_t index = 0; index < samples.size(); ++index) {
      const Tensors outputs = probe.run(samples[index]);
      for (const auto &[name, wanted] : expected[index]) {
        const Tensor &actual = outputs.at(name);
        worst =
            std::max(worst, actual.extents() == wanted.extents() ? relative_error(actual, wanted)
                                                                 : HUGE_VAL);
      }
    }
    return worst;
  }
};

struct Candidate {
  size_t layer = 0;
  Format format;
  double gain = 0;
  double error = 0;
};

// Squared errors add up. So each step is the change that gains the most for what it adds to them.
std::vector<Candidate> in_order_of_worth(std::vector<Candidate> candidates, size_t layers) {
  std::vector<Candidate> steps;
  std::vector<Candidate> current(layers);
  const auto worth = [&](const Candidate &next) {
    const Candidate &now = current[next.layer];
    return (next.gain - now.gain) /
           std::max(next.error * next.error - now.error * now.error, 1e-30);
  };
  while (!candidates.empty()) {
    const Candidate best = std::ranges::max(candidates, {}, worth);
    steps.push_back(current[best.layer] = best);
    std::erase_if(candidates, [&](const Candidate &other) {
      return other.layer == best.layer && other.gain <= best.gain;
    });
  }
  return steps;
}

std::vector<Candidate> gainful(const std::vector<Layer> &layers, const Budget &budget,
                               double pieces) {
  std::vector<Candidate> candidates;
  for (size_t position = 0; position < layers.size(); ++position) {
    const Layer &layer = layers[position];
    for (const Format &format : layer.statistics ? budget.formats : std::vector<Format>()) {
      const double before = predicted_time(layer, std::nullopt, budget.machine, pieces);
      const double gain = before - predicted_time(layer, format, budget.machine, pieces);
      if (gain > before / 10 && !(format.quantizes_rows && layer.is_grouped)) {
        candidates.push_back({position, format, gain});
      }
    }
  }
  return candidates;
}

// Each layer is tried on as many samples as make up this many products in all, and one at least.
Check for_each_layer(const std::vector<Sample> &fitted, const std::vector<Layer> &layers,
                     Probe &probe) {
  constexpr double most_products = 2e10;
  double products = 1;
  for (const Layer &layer : layers) {
    products += layer.statistics ? layer.statistics->products : 0;
  }
  Check check;
  for (const Sample &sample : fitted) {
    const bool is_new_entry = std::ranges::count(check.samples, sample.entry, &Sample::entry) == 0;
    if (is_new_entry || static_cast<double>(check.samples.size() + 1) * products <=
                            most_products * static_cast<double>(fitted.size())) {
      check.add(sample, probe.run(sample));
    }
  }
  return check;
}

}  // namespace

Mix choose_mix(const CompileOptions &options, const ImportedModel &source,
               const std::vector<Sample> &samples, const Budget &budget,
               std::vector<Layer> &layers) {
  std::vector<Sample> fitted;
  std::vector<Sample> unseen;
  for (const Sample &sample : samples) {
    for (Sample &piece : pieces_of(sample, source.model)) {
      const bool is_fitted = std::ranges::count(fitted, piece.entry, &Sample::entry) <=
                             std::ranges::count(unseen, piece.entry, &Sample::entry);
      (is_fitted ? fitted : unseen).push_back(std::move(piece));
    }
  }
  calibrate(options, source, fitted, layers);
  std::vector<Candidate> candidates = gainful(
      layers, budget,
      static_cast<double>(fitted.size() + unseen.size()) / static_cast<double>(samples.size()));
  Mix mix{.formats = decltype(mix.formats)(layers.size()),
          .errors = decltype(mix.errors)(layers.size()),
          .checked = unseen.size(),
          .could_gain = !candidates.empty()};
  if (candidates.empty()) {
    return mix;
  }
  // A lone sample could not show that what was fitted to it holds for others.
  for (Layer &layer : layers) {
    layer.statistics = unseen.empty() ? std::nullopt : layer.statistics;
  }
  Check whole;
  {
    Trial exact(options, source, Precision::f32);
    for (const Sample &sample : unseen.empty() ? fitted : unseen) {
      whole.add(sample, exact.run(sample));
    }
  }

  Probe probe(options, source, layers, budget);
  const Check alone = for_each_layer(fitted, layers, probe);
  ProgressBar progress("Measuring layers", candidates.size());
  for (Candidate &candidate : candidates) {
    candidate.error =
        probe.set(candidate.layer, candidate.format) ? alone.worst_error(probe) : HUGE_VAL;
    probe.set(candidate.layer, std::nullopt);
    mix.errors[candidate.layer] =
        std::min(mix.errors[candidate.layer].value_or(HUGE_VAL), candidate.error);
    progress.advance();
  }
  std::erase_if(candidates,
                [&](const Candidate &candidate) { return candidate.error > budget.error; });
  std::vector<Candidate> steps = in_order_of_worth(candidates, layers.size());

  // The fewer samples there are to check, the likelier it is that another input does worse.
  const double allowed =
      budget.error * (1 - 0.25 / std::sqrt(static_cast<double>(whole.samples.size())));
  const auto holds = [&](size_t count) {
    Mix tried = mix;
    std::ranges::fill(tried.formats, std::nullopt);
    for (const Candidate &step : std::span(steps).first(count)) {
      tried.formats[step.layer] = step.format;
      tried.errors[step.layer] = step.error;
    }
    for (size_t position = 0; position < layers.size(); ++position) {
      probe.set(position, tried.formats[position]);
    }
    tried.error = whole.worst_error(probe);
    mix = tried.error <= allowed || count == 0 ? tried : mix;
    return tried.error <= allowed;
  };
  // One layer may do far worse on a sample that it was not measured on. So the first step that
  // fails is left out, for as long as that lets others follow.
  constexpr int most_searches = 6;
  size_t least = 0;
  for (int search = holds(0) ? 0 : most_searches; search < most_searches; ++search) {
    const size_t before = least;
    for (size_t most = steps.size(), count = most; least < most; count = (least + most + 1) / 2) {
      if (holds(count)) {
        least = count;
      } else {
        most = count - 1;
      }
    }
    if (least == steps.size() || (search > 1 && least == before)) {
      break;
    }
    steps.erase(steps.begin() + static_cast<ptrdiff_t>(least));
  }
  return mix;
}

}  // namespace frit::tools
