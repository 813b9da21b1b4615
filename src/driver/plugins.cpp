#include "driver/plugins.h"

#include <algorithm>
#include <sstream>

#include "driver/digest.h"
#include "formats/safetensors.h"
#include "ir/directive.h"
#include "ir/lfs_pointer.h"
#include "ir/text.h"
#include "planner/directives.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/process.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

Shape fixed(const Shape &shape, const SymbolValues &symbols) {
  Shape extents;
  for (const Dim &extent : shape) {
    extents.emplace_back(extent.evaluate(symbols));
  }
  return extents;
}

// The layer, of inputs, at the sizes of one call.
Graph layer_alone(const Graph &graph, Value layer, const SymbolValues &symbols) {
  Graph alone;
  Node node = graph[layer];
  for (Value &operand : node.operands) {
    operand = alone.add({.type = graph[operand].type,
                         .shape = fixed(graph[operand].shape, symbols),
                         .attributes = {{"name", std::to_string(alone.size())}}});
  }
  node.shape = fixed(node.shape, symbols);
  for (auto &[key, attribute] : node.attributes) {
    if (auto *shape = std::get_if<Shape>(&attribute)) {
      *shape = fixed(*shape, symbols);
    }
  }
  alone.outputs.push_back({"result", alone.add(std::move(node))});
  return alone;
}

bool take_packing(const Launch &launch, const std::string &packing, Directive &directive) {
  const auto is_named = [&](const std::string &layer) {
    return covers_layer(layer, directive.layers.at(0));
  };
  if (std::ranges::none_of(launch.layers, is_named)) {
    return false;
  }
  std::string axis;
  int64_t width = 0;
  std::istringstream(packing) >> axis >> width;
  directive.attributes["panel_axis"] = axis;
  directive.attributes["panel_width"] = Dim(width);
  return true;
}

}  // namespace

bool is_generator(const fs::path &model) {
  return model.extension() == ".so";
}

Plugins plugins_of(const CompileOptions &options) {
  Plugins plugins = options.plugins;
  if (is_generator(options.model)) {
    plugins.push_back(options.model);
  }
  std::ranges::for_each(plugins, refuse_lfs_pointer);
  return plugins;
}

void run_worker(const Plugins &plugins, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), installed_file("bin/frit-worker"));
  for (const fs::path &plugin : plugins) {
    arguments.push_back("--plugin=" + plugin.string());
  }
  try {
    run_program(arguments);
  } catch (const Error &error) {
    constexpr std::string_view preamble = "frit-worker failed: ";
    const std::string_view message = error.what();
    fail("{}", message.substr(message.starts_with(preamble) ? preamble.size() : 0));
  }
}

bool needs_plugins(const Graph &kernel) {
  for (Value value = 0; value < kernel.size(); ++value) {
    if (is_user_layer(kernel[value].op) || kernel[value].attributes.contains("schedule")) {
      return true;
    }
  }
  return false;
}

std::string digest_of_plugins(const Plugins &plugins) {
  std::string digests;
  for (const fs::path &plugin : plugins) {
    digests += digest_of(read_file(plugin));
  }
  return digests;
}

void write_source(const fs::path &model, const Plugins &plugins,
                  const std::map<std::string, Range> &dims, bool with_weights,
                  const fs::path &text) {
  std::vector<std::string> arguments = {
      (is_generator(model) ? "--generator=" : "--onnx=") + model.string(), "-o", text};
  for (const auto &[name, range] : dims) {
    arguments.insert(arguments.end(),
                     {"--dim=" + name, std::to_string(range.min), std::to_string(range.max)});
  }
  if (!with_weights) {
    arguments.emplace_back("--no-weights");
  }
  run_worker(plugins, arguments);
}

std::optional<Model> with_packings(const Model &model, const Plan &plan,
                                   const std::vector<CompiledKernel> &kernels,
                                   const Target &target) {
  std::vector<Directive> directives = model.directives;
  bool has_changed = false;
  for (Directive &directive : directives) {
    if (directive.kind != Directive::Kind::schedule ||
        backend_named(text_in(directive, "target")) != target.backend) {
      continue;
    }
    for (const Launch &launch : call_launches(plan)) {
      const fs::path file = kernels[launch.kernel].folder / "packing.txt";
      if (fs::exists(file) && take_packing(launch, read_file(file), directive)) {
        has_changed = true;
      }
    }
  }
  return has_changed ? std::optional<Model>({model.entries, model.weights, directives})
                     : std::nullopt;
}

UserLayerEvaluator user_layer_evaluator(const Plugins &plugins) {
  return [plugins](const Graph &graph, Value layer, const std::vector<Tensor> &operands,
                   const SymbolValues &symbols) {
    const DeferredInterrupts interrupts;
    const TemporaryFolder folder(fs::temp_directory_path());
    std::map<std::string, Tensor> named;
    for (const Tensor &operand : operands) {
      named.emplace(std::to_string(named.size()), operand);
    }
    write_file(folder.path() / "layer.frit", text_of(layer_alone(graph, layer, symbols)));
    write_safetensors(folder.path() / "layer.safetensors", named);
    const fs::path result = folder.path() / "result.safetensors";
    run_worker(plugins, {"--evaluate", folder.path() / "layer.frit", "-o", result});
    return read_safetensors(result).at("result");
  };
}

}  // namespace frit
