#include "verify/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "driver/source.h"
#include "formats/npy.h"
#include "frontend/states.h"
#include "harness/compare.h"
#include "harness/loaded_call.h"
#include "ir/error.h"
#include "verify/launch_checks.h"

namespace frit::tools {
namespace {

// Small enough for the reference to be quick, and a multiple of no tile.
constexpr int64_t small_size = 7;

const Graph &graph_of(const Model &model, const std::string &entry) {
  const auto found = std::ranges::find(model.entries, entry, &Entry::name);
  if (found == model.entries.end()) {
    fail("the artifact has an entry '{}', and the model has none", entry);
  }
  return found->graph;
}

// For a model that came with no weights.
Tensors made_up_weights(const Model &model) {
  Tensors weights;
  for (const Entry &entry : model.entries) {
    for (Value value = 0; value < entry.graph.size(); ++value) {
      const Node &node = entry.graph[value];
      if (node.op == Op::weight || (node.op == Op::state && node.text("initial") == "weight")) {
        const Port port{node.text("name"), node.type, node.shape};
        weights.emplace(port.name, made_up_weight(port, weights.size()));
      }
    }
  }
  return weights;
}

// Made-up integers and booleans are all alike, which would hide most faults. Here they are 0 or 1.
Tensors with_varied_integers(Tensors inputs, const CallOptions &call) {
  std::mt19937 random;
  for (auto &[name, input] : inputs) {
    if (!is_float(input.type()) && !call.inputs.contains(name) && !call.fills.contains(name)) {
      std::vector<int64_t> bits(input.size());
      std::ranges::generate(bits, [&] { return random() % 2; });
      input = Tensor::of_integers(input.type(), input.extents(), bits);
    }
  }
  return inputs;
}

Results run_reference(const Graph &graph, const Tensors &inputs, Arguments arguments) {
  for (const Value input : graph.nodes_of(Op::input)) {
    const auto found = inputs.find(graph[input].text("name"));
    if (found == inputs.end()) {
      fail("the model has an input '{}', and the artifact has none", graph[input].text("name"));
    }
    arguments.inputs.push_back(found->second);
  }
  return interpret(graph, arguments);
}

std::string describe(const LaunchCheck &check) {
  const std::string kernel = fmt::format("kernel {}, {}", check.number, check.symbol);
  return check.layers.empty() ? kernel
                              : fmt::format("{} (layers: {})", kernel, listed(check.layers));
}

// Throws if the kernels, or else the outputs, are at fault.
void conclude(const std::vector<LaunchCheck> &checks, double tolerance, bool differs, bool is_nan) {
  if (!checks.empty() && checks.back().error > tolerance) {
    fail("the first to diverge from the reference is {}, with an error of {:.1e}",
         describe(checks.back()), checks.back().error);
  }
  if (differs) {
    const auto worst = std::ranges::max_element(checks, {}, &LaunchCheck::error);
    fail(
        "the outputs differ from the reference, though no kernel does alone{}. Either rounding "
        "adds up, or the fault is in a rewrite of the graph or in preparing the weights",
        worst == checks.end()
            ? ""
            : fmt::format("; the furthest, by {:.1e}, is {}", worst->error, describe(*worst)));
  }
  if (is_nan) {
    const auto first = std::ranges::find_if(checks, &LaunchCheck::makes_nan);
    fail("an output has a NaN, as the reference's does; {}",
         first == checks.end() ? "it comes from an input or a weight"
                               : "the first comes from " + describe(*first));
  }
}

void compare_with_saved(std::shared_ptr<host::LoadedModel> model, const Description::Entry &entry,
                        const CallOptions &call, const VerifyOptions &options, double allowed,
                        std::FILE *report) {
  LoadedCall loaded(std::move(model), entry, read_inputs(entry, call));
  loaded.run();
  bool differs = false;
  for (const auto &[name, file] : options.expected) {
    const auto port = std::ranges::find(entry.outputs, name, &Port::name);
    if (port == entry.outputs.end()) {
      fail("there is no output '{}'; `frit explain` lists them", name);
    }
    const Tensor actual = loaded.output(port - entry.outputs.begin());
    const Tensor expected = read_npy(file, port->type);
    if (actual.extents() != expected.extents()) {
      fail("output '{}' is {}, and {} has {}", name, type_text(actual), file.string(),
           type_text(expected));
    }
    const double error = relative_error(actual, expected);
    fmt::print(report, "{}: error {:.1e}, of {:.1e} allowed\n", name, error, allowed);
    differs = differs || error > allowed;
  }
  std::fflush(report);
  require(!differs, "the outputs differ from those that were saved");
  fmt::print(report, "It matches the saved outputs\n");
}

}  // namespace

void verify_model(CompileOptions model_options, const CallOptions &call,
                  const VerifyOptions &options, std::FILE *report) {
  model_options.with_weights = false;
  Description artifact = options.artifact.empty() ? describe_model(model_options)
                                                  : describe_artifact(options.artifact);
  // The model is read as it was for the artifact, but for what the options say.
  if (takes_ranges(model_options.model)) {
    model_options.dims.merge(artifact.source_dims);
  }
  const Plugins plugins = plugins_of(model_options);
  Model model = model_options.source
                    ? model_options.source->model
                    : load_source(model_options.model, model_options.dims, true, plugins).model;
  // A dump's model has its states already.
  if (model_options.states.empty() && model.entries.at(0).graph.updates.empty()) {
    model_options.states = artifact.source_states;
  }
  bind_states(model, model_options.states);

  if (!artifact.quantization.empty() && !model_options.source && options.expected.empty()) {
    fail("Frit quantised {}, so give the options that it was compiled with too",
         options.artifact.string());
  }
  const Description::Entry &entry = artifact.entry_named(call.entry);
  const Graph &graph = graph_of(model, entry.name);
  const double rounding = tolerance_of(graph, artifact.target.precision);
  const double steps = requantizing_tolerance(graph);
  const double allowed = options.tolerance.value_or(std::max(rounding, steps));
  const double kernel_allowed = options.tolerance.value_or(std::max(rounding, steps / 20));

  if (!options.expected.empty()) {
    compare_with_saved(
        options.artifact.empty() ? load_artifact(artifact, model.weights) : load_artifact(artifact),
        entry, call, options, allowed, report);
    return;
  }

  const Arguments settings{.user_layer = user_layer_evaluator(plugins)};
  Arguments arguments = settings;
  arguments.weights = model.weights.empty() ? made_up_weights(model) : model.weights;
  const Tensors plain_inputs = choose_inputs(entry, call, small_size);
  Tensors inputs = with_varied_integers(plain_inputs, call);
  Results expected;
  try {
    expected = run_reference(graph, inputs, arguments);
  } catch (const CallFault &) {
    inputs = plain_inputs;
    expected = run_reference(graph, inputs, arguments);
  }

  LoadedCall loaded(load_artifact(artifact, arguments.weights), entry, inputs);
  loaded.run();
  const bool is_made_up = model.weights.empty() && !artifact.weights.empty();
  fmt::print(report, "{}",
             call_text(artifact, entry, inputs, is_made_up ? ", with made-up weights" : ""));
  bool differs = false;
  bool is_nan = false;
  for (size_t position = 0; position < entry.outputs.size(); ++position) {
    const Tensor actual = loaded.output(position);
    if (position >= expected.outputs.size() ||
        actual.extents() != expected.outputs[position].extents()) {
      fail("the artifact's output '{}' is not the model's", entry.outputs[position].name);
    }
    const double error = relative_error(actual, expected.outputs[position]);
    fmt::print(report, "{}: error {:.1e}, of {:.1e} allowed\n", entry.outputs[position].name, error,
               allowed);
    differs = differs || error > allowed;
    is_nan = is_nan || has_nan(actual);
  }
  std::fflush(report);

  // What a call writes to its state shows in no output, and a requantised one is only near,
  // so then each kernel is checked in any case.
  if (differs || is_nan || !graph.updates.empty() || steps > 0) {
    host::Probe probe = loaded.probe();
    conclude(check_launches(probe, artifact, entry, settings, kernel_allowed), kernel_allowed,
             differs, is_nan);
  }
  fmt::print(report, "It matches the reference\n");
}

}  // namespace frit::tools
