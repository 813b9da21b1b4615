#include "driver/dump.h"

#include <array>
#include <utility>

#include "driver/architecture.h"
#include "driver/kernels.h"
#include "driver/specializations.h"
#include "formats/safetensors.h"
#include "ir/error.h"
#include "ir/text.h"
#include "system/files.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// Marks a folder as a dump, whose files may be replaced.
constexpr std::string_view marker = ".frit-dump";

// A file that the worker may write, and the ending that it gets in the dump.
constexpr std::array<std::pair<const char *, const char *>, 4> kernel_files = {
    {{"loops.txt", ".loops.txt"},
     {"kernel.cpp", ".cpp"},
     {"kernel.cu", ".cu"},
     {"kernel.ptx", ".ptx"}}};

bool is_within(const fs::path &inner, const fs::path &outer) {
  const auto resolved = [](const fs::path &path) {
    return (fs::weakly_canonical(fs::absolute(path)) / "").string();
  };
  return resolved(inner).starts_with(resolved(outer));
}

std::string command_of(const CompileOptions &options, const Target &target) {
  std::string repeated;
  for (const SymbolValues &sizes : options.specializations) {
    repeated += " --specialize " + text_of(sizes);
  }
  for (const fs::path &plugin : plugins_of(options)) {
    repeated += " --plugin " + fs::absolute(plugin).string();
  }
  return fmt::format(
      "frit compile model.frit -o DIR --name {} --target {} --arch {} "
      "--precision {}{}{}{}{}{}",
      options.name, name_of(target), architectures_text(target), name_of(target.precision),
      options.fuse ? "" : " --no-fuse", options.uses_vendor_libraries ? " --vendor-libraries" : "",
      options.with_weights ? "" : " --no-weights",
      options.records.empty() ? "" : " --records model.records", repeated);
}

std::string groups_of(const std::string &title, const Sequence &sequence,
                      const std::vector<std::string> &symbols) {
  std::string text = title + "\n";
  for (const Launch &launch : sequence.launches) {
    text += fmt::format("  {}\n", symbols[launch.kernel]);
    for (const std::string &layer : launch.layers) {
      text += fmt::format("    layer {}\n", layer);
    }
    for (const Boundary &boundary : launch.boundaries) {
      text += fmt::format("    boundary {} -> {}: {}\n", boundary.value, boundary.reader,
                          boundary.reason);
    }
  }
  return text;
}

}  // namespace

Dump::Dump(const CompileOptions &options) : options_(options), folder_(options.dump) {
  if (folder_.empty()) {
    return;
  }
  if (is_within(folder_, options.output)) {
    fail("the dump's folder {} must be outside the artifact's", folder_.string());
  }
  if (fs::exists(folder_) && !fs::is_empty(folder_) && !fs::exists(folder_ / marker)) {
    fail("{} exists and is not an earlier dump; choose a new or empty folder", folder_.string());
  }
}

void Dump::source(const Model &model, const Target &target) {
  if (folder_.empty()) {
    return;
  }
  first_architecture_ = target.architectures.front();
  for (const char *part : {"passes", "kernels"}) {
    fs::remove_all(folder_ / part);
    make_folder(folder_ / part);
  }
  fs::remove(folder_ / "groups.txt");
  write_file(folder_ / marker, "");
  // Compiling a dump's own model into the same dump leaves that model as it is.
  if (fs::exists(folder_ / "model.frit") &&
      fs::equivalent(options_.model, folder_ / "model.frit")) {
    return;
  }
  write_file(folder_ / "model.frit",
             fmt::format("# {}\n{}", command_of(options_, target), text_of(model)));
  if (!options_.records.empty()) {
    write_file(folder_ / "model.records", read_file(options_.records));
  }
  fs::remove(folder_ / "model.safetensors");
  if (options_.with_weights && !model.weights.empty()) {
    write_safetensors(folder_ / "model.safetensors", model.weights);
  }
}

PassObserver Dump::passes_of(const std::string &entry) {
  if (folder_.empty()) {
    return {};
  }
  return [this, entry](std::string_view pass, const Graph &graph) {
    write_file(folder_ / "passes" / fmt::format("{:02}-{}.frit", ++passes_, pass),
               text_of(Model{.entries = {{entry, graph}}}));
  };
}

fs::path Dump::folder_for(const Target &target) const {
  const std::string &architecture = target.architectures.front();
  return folder_ / "kernels" / (architecture == first_architecture_ ? "" : architecture);
}

void Dump::plan(const Plan &plan, const Target &target) const {
  if (folder_.empty()) {
    return;
  }
  const fs::path folder = folder_for(target);
  make_folder(folder);
  // A target that is planned again has other kernels.
  for (const fs::directory_entry &file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".frit") {
      fs::remove(file);
    }
  }
  std::vector<std::string> symbols;
  for (const Graph &kernel : plan.kernels) {
    symbols.push_back(symbol_of(kernel));
    write_file(folder / (symbols.back() + ".frit"), text_of(kernel));
  }
  std::string groups = groups_of("prepare", plan.prepare, symbols);
  for (const EntryPlan &entry : plan.entries) {
    groups += groups_of("entry " + entry.name, entry.sequence, symbols);
  }
  const bool is_first = target.architectures.front() == first_architecture_;
  write_file((is_first ? folder_ : folder) / "groups.txt", groups);
}

void Dump::kernels(const std::vector<CompiledKernel> &kernels, const Target &target) const {
  if (folder_.empty()) {
    return;
  }
  for (const CompiledKernel &kernel : kernels) {
    for (const auto &[name, ending] : kernel_files) {
      if (fs::exists(kernel.folder / name)) {
        fs::copy_file(kernel.folder / name, folder_for(target) / (kernel.symbol + ending));
      }
    }
  }
}

}  // namespace frit
