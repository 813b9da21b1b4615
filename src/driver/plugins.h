#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "artifact/contents.h"
#include "driver/compile.h"
#include "reference/interpreter.h"

// Only workers load plugins. So a plugin's crash is an error, and nothing else needs Halide.

namespace frit {

using Plugins = std::vector<std::filesystem::path>;

bool is_generator(const std::filesystem::path &model);
// Those that were given, and the model itself if it is a generator.
Plugins plugins_of(const CompileOptions &options);

// Runs a worker with the plugins loaded. Its failure is thrown in its own words.
void run_worker(const Plugins &plugins, std::vector<std::string> arguments);

// Whether a kernel's code depends on the plugins, and a digest of them for its key if so.
bool needs_plugins(const Graph &kernel);
std::string digest_of_plugins(const Plugins &plugins);

// Has a worker run a generator, or import an ONNX file that may use the plugins' layers, and write
// it as `text`, a .frit file, with its weights beside.
void write_source(const std::filesystem::path &model, const Plugins &plugins,
                  const std::map<std::string, Range> &dims, bool with_weights,
                  const std::filesystem::path &text);

// The model, with a note in its directives of what their schedules asked of `Group::pack` as these
// kernels were built; or nothing, if none asked. It must be planned again.
std::optional<Model> with_packings(const Model &model, const Plan &plan,
                                   const std::vector<CompiledKernel> &kernels,
                                   const Target &target);

// Lets the reference compute users' layers: see codegen/user/evaluate.h.
UserLayerEvaluator user_layer_evaluator(const Plugins &plugins);

}  // namespace frit
