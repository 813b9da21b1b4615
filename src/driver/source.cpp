#include "driver/source.h"

#include <cctype>

#include "driver/exported_program.h"
#include "formats/safetensors.h"
#include "frontend/script.h"
#include "ir/error.h"
#include "ir/lfs_pointer.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

int count_ops(const Model &model) {
  int count = 0;
  for (const Entry &entry : model.entries) {
    for (Value value = 0; value < entry.graph.size(); ++value) {
      count += class_of(entry.graph[value].op) == OpClass::source ? 0 : 1;
    }
  }
  return count;
}

// In lower case, as some systems save "MODEL.ONNX".
std::string extension_of(const fs::path &file) {
  std::string extension = file.extension();
  for (char &character : extension) {
    character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  }
  return extension;
}

std::map<std::string, Tensor> weights_beside(const fs::path &file, bool with_weights) {
  const auto weights_file = with_weights ? weights_file_of(file) : std::nullopt;
  return weights_file ? read_safetensors(*weights_file) : std::map<std::string, Tensor>();
}

ImportedModel load_script(const fs::path &file, bool with_weights) {
  ImportedModel source = replay_script(read_file(file));
  source.model.weights = weights_beside(file, with_weights);
  verify(source.model);
  return source;
}

ImportedModel load_exported_program(const fs::path &file, const std::map<std::string, Range> &dims,
                                    bool with_weights) {
  const DeferredInterrupts interrupts;
  const TemporaryFolder folder(fs::temp_directory_path());
  const fs::path script = folder.path() / "model.frit-script";
  translate_exported_program(file, dims, with_weights, script);
  return load_script(script, with_weights);
}

ImportedModel load_text(const fs::path &file, bool with_weights) {
  const std::string text = read_file(file);
  std::map<std::string, Tensor> weights = weights_beside(file, with_weights);
  try {
    Model model = parse_model(text);
    model.weights = std::move(weights);
    widen_weights(model);
    verify(model);
    const int ops = count_ops(model);
    return {std::move(model), ops};
  } catch (const Error &error) {
    fail("{}: {}", file.string(), error.what());
  }
}

ImportedModel load_with_plugins(const fs::path &file, const std::map<std::string, Range> &dims,
                                bool with_weights, const Plugins &plugins) {
  const DeferredInterrupts interrupts;
  const TemporaryFolder folder(fs::temp_directory_path());
  const fs::path text = folder.path() / "model.frit";
  write_source(file, plugins, dims, with_weights, text);
  return load_text(text, with_weights);
}

}  // namespace

ImportedModel load_source(const fs::path &file, const std::map<std::string, Range> &dims,
                          bool with_weights, const Plugins &plugins) {
  refuse_lfs_pointer(file);
  const std::string extension = extension_of(file);
  if (is_generator(file) || (extension == ".onnx" && !plugins.empty())) {
    return load_with_plugins(file, dims, with_weights, plugins);
  }
  if (extension == ".onnx") {
    return import_onnx(file, dims);
  }
  if (extension == ".pt2") {
    return load_exported_program(file, dims, with_weights);
  }
  if (extension == ".frit-script") {
    return load_script(file, with_weights);
  }
  if (extension != ".frit") {
    fail(
        "cannot tell what kind of model {} is: its name must end in .onnx, .pt2 or .frit, or for a "
        "generator in .so",
        file.string());
  }
  if (!dims.empty()) {
    fail("{} declares its own dimensions, so it takes no --dim; edit its `dim` lines",
         file.string());
  }
  return load_text(file, with_weights);
}

std::optional<fs::path> weights_file_of(const fs::path &file) {
  const fs::path beside = fs::path(file).replace_extension(".safetensors");
  return extension_of(file).starts_with(".frit") && fs::exists(beside) ? std::optional(beside)
                                                                       : std::nullopt;
}

bool takes_ranges(const fs::path &file) {
  return extension_of(file) != ".frit";
}

std::optional<std::map<std::string, Tensor>> weights_for(const Plan &plan, const Model &model) {
  if (model.weights.empty() && !plan.weights.empty()) {
    return std::nullopt;
  }
  std::map<std::string, Tensor> weights;
  for (const Port &port : plan.weights) {
    const auto found = model.weights.find(port.name);
    if (found == model.weights.end()) {
      fail("the model's weights lack '{}' ({}{}); add it, or compile with --no-weights", port.name,
           name_of(port.type), text_of(port.shape));
    }
    weights.insert(*found);
  }
  return weights;
}

}  // namespace frit
