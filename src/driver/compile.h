#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "artifact/contents.h"
#include "driver/kernel_cache.h"
#include "frontend/imported_model.h"
#include "ir/dim.h"
#include "target/target.h"

namespace frit {

struct CompileOptions {
  std::filesystem::path model;  // .onnx, .pt2, .frit, or a generator's .so
  // If there is one, it is compiled in place of what that file holds.
  std::shared_ptr<const ImportedModel> source;
  std::filesystem::path output;
  std::string name = "model";
  // With no architectures, those of this machine are taken.
  Target target = {.architectures = {}};
  std::map<std::string, Range> dims;
  std::vector<SymbolValues> specializations;
  std::map<std::string, std::string> states;  // as `bind_states` takes them
  bool with_weights = true;
  bool fuse = true;
  bool uses_vendor_libraries = false;
  std::filesystem::path records;  // or empty, for none
  std::filesystem::path dump;     // or empty, for none
  std::vector<std::filesystem::path> plugins;
  // If there is one, it is told of each close call and whether it would be fused, and decides.
  std::function<bool(const CloseCall &, bool is_fused)> reviews;
  // If there is one, it is shown the new artifact's folder twice before that is published: when it
  // may add the weights, and when the artifact is whole.
  std::function<void(const std::filesystem::path &)> shows_staged;
  std::function<void(const std::string &)> warns = [](const std::string &) {};
};

struct CompileReport {
  Target target;
  std::string
      architecture_origin;  // such as "this machine's processor", or empty if they were given
  int source_ops = 0;
  size_t launches = 0;
  size_t kernels_built = 0;
  size_t kernels_cached = 0;
  bool has_weights = false;
};

// All of `compile` but linking and writing the artifact.
Contents compile_contents(const CompileOptions &options, const KernelCache &cache,
                          CompileReport &report);

// Compiles a model into an artifact. If this throws an Error, `options.output` is as it was.
CompileReport compile(const CompileOptions &options);

}  // namespace frit
