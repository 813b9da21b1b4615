#include "quantize/quantize.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "driver/architecture.h"
#include "driver/progress.h"
#include "driver/source.h"
#include "formats/safetensors.h"
#include "frontend/states.h"
#include "ir/error.h"
#include "ir/verify.h"
#include "quantize/bounds.h"
#include "quantize/budget.h"
#include "quantize/calibrate.h"
#include "quantize/rounding.h"
#include "quantize/spelling.h"
#include "schedules/machines.h"

namespace frit::tools {
namespace {

constexpr CodeType int4 = {4};
constexpr CodeType int8 = {8};
constexpr CodeType fp8 = {8, true};

std::string flag_of(CodeType type) {
  return type == fp8 ? "fp8" : fmt::format("int{}", type.bits);
}

CodeType type_named(const std::string &name) {
  for (const CodeType type : {int8, int4, fp8}) {
    if (flag_of(type) == name) {
      return type;
    }
  }
  fail("there is no weight type '{}'; choose one of int8, int4, fp8", name);
}

// A GPU streams weights past so few rows quicker than it could quantise those.
bool has_few_rows(const Layer &layer, const Model &model) {
  return !layer.is_convolution() && std::ranges::all_of(layer.uses, [&](const Layer::Use &use) {
    return always_at_most(model.entries[use.entry].graph[use.contraction].shape[0], 16);
  });
}

// What a token is looked up in, or scored by, suffers the most from 4 bits, and keeps 8.
Format format_for(const Layer &layer, const Model &model, const QuantizeOptions &options,
                  Backend backend) {
  if (!options.quantizes_rows()) {
    const CodeType type = type_named(options.weight_type);
    return {layer.is_table && type == int4 ? int8 : type};
  }
  const bool has_rows = !layer.uses.empty() && !layer.is_grouped &&
                        !(backend == Backend::cuda && has_few_rows(layer, model));
  return {layer.uses.empty() ? int8 : type_named(options.precision), has_rows};
}

std::vector<Format> formats_for_budget(const QuantizeOptions &options) {
  if (options.quantizes_rows()) {
    return {{type_named(options.precision), true}};
  }
  if (options.weight_type.empty()) {
    return {{int8, true}, {int8}, {int4}};
  }
  const CodeType type = type_named(options.weight_type);
  return type == int4 ? std::vector<Format>{{int8}, {int4}} : std::vector<Format>{{type}};
}

std::string text_of(const Layer &layer, const std::optional<Format> &format) {
  if (!format) {
    return "float";
  }
  if (!format->quantizes_rows) {
    return fmt::format("weights in {}, in groups of {}", flag_of(format->type), group_length);
  }
  const RowCoding coding = coding_of(layer, format->type);
  return fmt::format("weights and {}inputs in {}, scaled {}",
                     coding.smoothing.empty() ? "" : "smoothed ", flag_of(format->type),
                     !coding.fixed      ? "at run time"
                     : layer.statistics ? "as calibrated"
                                        : "for the most that they can be");
}

std::string summary_of(const Mix &mix, const QuantizeOptions &options) {
  const auto count = static_cast<size_t>(
      std::ranges::count_if(mix.formats, [](const auto &format) { return format.has_value(); }));
  const std::string quantised =
      fmt::format("Quantised: {} of {}", count, counted(mix.formats.size(), "layer"));
  if (!options.max_error) {
    return count > 0
               ? quantised
               : "Nothing is quantised: no matmul or convolution has float weights enough to gain";
  }
  if (count == 0) {
    return !mix.could_gain
               ? "Nothing is quantised: at the samples' sizes no layer would be quicker"
               : fmt::format("Nothing is quantised: only float {} an error of {}",
                             mix.error > *options.max_error ? "of more bits holds" : "holds",
                             *options.max_error);
  }
  return fmt::format("{}, for an error of {:.2g}, where {} is allowed, on {}", quantised, mix.error,
                     *options.max_error,
                     mix.checked == 0
                         ? "the one sample"
                         : counted(mix.checked, "sample") + " that nothing was fitted to");
}

std::string report_of(const std::vector<Layer> &layers, const Mix &mix,
                      const QuantizeOptions &options) {
  nlohmann::ordered_json report = {{"precision", options.precision},
                                   {"summary", summary_of(mix, options)},
                                   {"layers", nlohmann::json::array()}};
  for (size_t position = 0; position < layers.size(); ++position) {
    report["layers"].push_back({{"name", layers[position].name},
                                {"types", text_of(layers[position], mix.formats[position])}});
    if (const double error = mix.errors[position].value_or(HUGE_VAL); std::isfinite(error)) {
      report["layers"].back()["error"] = error;
    }
  }
  return report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// A model's weights, each read when it is needed if they are in a file of their own.
class Weights {
 public:
  Weights(Tensors loaded, std::optional<std::filesystem::path> file,
          std::map<std::string, Shape> shapes)
      : loaded_(std::move(loaded)), file_(std::move(file)), shapes_(std::move(shapes)) {}

  bool exist() const { return file_ || !loaded_.empty(); }
  void forget(const std::string &name) { loaded_.erase(name); }

  Tensor operator[](const std::string &name) const {
    const auto found = loaded_.contains(name) ? loaded_.at(name)
                       : file_                ? read_safetensor(*file_, name)
                                              : std::nullopt;
    if (!found) {
      fail("the model's weights lack '{}'; add it, or compile with --no-weights", name);
    }
    if (shape_of(*found) != shapes_.at(name)) {
      fail("the weight '{}' is {}, and the model takes {}", name, type_text(*found),
           frit::text_of(shapes_.at(name)));
    }
    return *found;
  }

 private:
  Tensors loaded_;
  std::optional<std::filesystem::path> file_;
  std::map<std::string, Shape> shapes_;
};

// Of the weights that a model reads, each with its shape.
std::map<std::string, Shape> weights_in(const Model &model) {
  std::map<std::string, Shape> shapes;
  for (const Entry &entry : model.entries) {
    for (Value value = 0; value < entry.graph.size(); ++value) {
      const Node &node = entry.graph[value];
      if (node.op == Op::weight || (node.op == Op::state && node.text("initial") == "weight")) {
        shapes.emplace(node.text("name"), node.shape);
      }
    }
  }
  return shapes;
}

Model with_formats(const Model &model, const std::vector<Layer> &layers, const Mix &mix,
                   Precision precision) {
  const auto matrix = [&](Graph &graph, size_t position) {
    const std::optional<Format> &format = mix.formats[position];
    return format ? std::optional(dequantized_matrix(graph, layers[position], *format))
                  : std::nullopt;
  };
  const auto rows = [&](Graph &graph, size_t position, Value plain) {
    const Format format = mix.formats[position].value();
    return format.quantizes_rows ? rounded_rows(graph, plain, layers[position], format.type,
                                                precision == Precision::bf16)
                                 : plain;
  };
  return respelled(model, layers, {matrix, rows});
}

// A layer whose weights are not finite loses its format.
Tensors rounded_weights(const Model &model, const std::vector<Layer> &layers, Mix &mix,
                        Weights &weights, const Budget &budget) {
  const auto kept = weights_in(with_formats(model, layers, mix, Precision::f32));
  Tensors rounded;
  ProgressBar progress("Rounding weights", layers.size());
  for (size_t position = 0; position < layers.size(); ++position, progress.advance()) {
    const Layer &layer = layers[position];
    std::optional<Format> &format = mix.formats[position];
    if (!format) {
      continue;
    }
    const Tensor weight = weights[layer.weight];
    if (const auto result = round_weight(layer, weight, *format, budget.limits_pairs)) {
      rounded.insert(
          {{layer.name + ".codes", result->codes}, {layer.name + ".scales", result->scales}});
      if (!kept.contains(layer.weight) &&
          std::ranges::count(layers, layer.weight, &Layer::weight) == 1) {
        weights.forget(layer.weight);
      }
    } else {
      format.reset();
    }
  }
  return rounded;
}

}  // namespace

void QuantizeOptions::verify() const {
  if (!weight_type.empty()) {
    type_named(weight_type);
    require(!quantizes_rows(),
            "--weight-type is for a float precision: int8 and fp8 give the weights their own type");
  }
  require(!max_error || *max_error > 0, "--max-error must be a number above 0");
  require(!max_error || !calibration.empty(),
          "--max-error needs samples to measure the error on; give --calibration");
  require(calibration.empty() || is_wanted(),
          "--calibration is for --precision int8 or fp8, --weight-type or --max-error");
}

ImportedModel quantize(const CompileOptions &model, const QuantizeOptions &options) {
  const bool has_samples = !options.calibration.empty();
  const auto file = model.with_weights ? weights_file_of(model.model) : std::nullopt;
  ImportedModel source = load_source(
      model.model, model.dims, has_samples || (model.with_weights && !file), plugins_of(model));
  std::vector<Layer> layers = layers_of(source.model);
  const Target target = choose_target(model.target, source.model).target;
  const Budget budget{.error = options.max_error.value_or(0),
                      .formats = formats_for_budget(options),
                      .machine = machine_for(one_for_each_architecture(target).back()),
                      .limits_pairs = std::ranges::count(target.architectures, "avx2") > 0};
  std::vector<Sample> samples;
  if (has_samples) {
    Model called = source.model;
    bind_states(called, model.states);
    samples = read_samples(options.calibration, called);
    require(layers.empty() || !source.model.weights.empty(),
            "--calibration needs the model's weights");
  }

  Mix mix;
  if (options.max_error) {
    // A table is read too little for its type to matter to speed.
    std::erase_if(layers, [](const Layer &layer) { return layer.uses.empty(); });
    std::ranges::for_each(layers, [](Layer &layer) { layer.is_table = false; });
    mix = choose_mix(model, source, samples, budget, layers);
  } else {
    if (has_samples) {
      calibrate(model, source, samples, layers);
    }
    for (const Layer &layer : layers) {
      mix.formats.emplace_back(format_for(layer, source.model, options, target.backend));
    }
    mix.errors.resize(layers.size());
  }

  Weights weights(std::exchange(source.model.weights, {}), file, weights_in(source.model));
  const bool has_weights = model.with_weights && weights.exist();
  if (has_weights && !has_samples && options.precision == "fp8") {
    bound_inputs(source.model, layers, [&](const std::string &name) { return weights[name]; });
  }
  const Tensors rounded =
      has_weights ? rounded_weights(source.model, layers, mix, weights, budget) : Tensors();
  source.model = with_formats(source.model, layers, mix, target.precision);
  for (const auto &[name, shape] :
       has_weights ? weights_in(source.model) : std::map<std::string, Shape>()) {
    source.model.weights[name] = rounded.contains(name) ? rounded.at(name) : weights[name];
  }
  widen_weights(source.model);
  frit::verify(source.model);
  if (std::ranges::none_of(mix.formats, [](const auto &format) { return format.has_value(); })) {
    model.warns(summary_of(mix, options));
  }
  source.quantization = report_of(layers, mix, options);
  return source;
}

}  // namespace frit::tools
