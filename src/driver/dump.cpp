#include "driver/dump.h"

#include <array>
#include <fstream>
#include <sstream>
#include <utility>

#include "driver/architecture.h"
#include "driver/kernels.h"
#include "driver/specializations.h"
#include "formats/safetensors.h"
#include "ir/error.h"
#include "ir/text.h"
#include "system/files.h"
#include "system/replacing.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// Marks a folder as a dump. After its heading, each line is a fingerprint and a file that was
// written.
constexpr std::string_view marker = ".frit-dump";
constexpr std::string_view marker_heading = "frit-dump 1\n";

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

bool is_same_file(const fs::path &first, const fs::path &second) {
  std::error_code ignored;
  return fs::equivalent(first, second, ignored);
}

// For a marker that lists no files.
bool has_usual_name(const fs::path &file) {
  const std::string name = file.filename();
  if (*file.begin() == "passes") {
    return name.ends_with(".frit") && name[0] >= '0' && name[0] <= '9';
  }
  if (*file.begin() == "kernels") {
    return name.starts_with("frit_kernel_") || name == "groups.txt";
  }
  return file == "model.frit" || file == "model.safetensors" || file == "model.records" ||
         file == "groups.txt";
}

std::map<fs::path, std::string> files_dumped_in(const fs::path &folder) {
  std::map<fs::path, std::string> files;
  const std::string list = read_file(folder / marker);
  if (list.empty()) {
    for (const fs::path &path : fs::recursive_directory_iterator(folder)) {
      if (const fs::path file = path.lexically_relative(folder);
          has_usual_name(file) && !fs::is_directory(path) && !fs::is_symlink(path)) {
        files[file] = fingerprint_of(path);
      }
    }
  }
  std::istringstream lines(list);
  for (std::string fingerprint, file; lines >> fingerprint >> file;) {
    if (is_plain_path(folder, file) && fingerprint_of(folder / file) == fingerprint) {
      files[file] = fingerprint;
    }
  }
  return files;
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

void Dump::put(const fs::path &file, const std::function<void(const fs::path &)> &write) {
  const fs::path place = folder_ / file;
  if (!written_.contains(file) && fs::exists(fs::symlink_status(place))) {
    fail("{} is not as a dump wrote it, and would be overwritten; move it away", place.string());
  }
  make_folder(place.parent_path());
  replace_files({place}, [&](size_t, const fs::path &path) {
    write(path);
    // It is listed before it is in place, so a compile that is killed leaves no file unlisted.
    written_[file] = fingerprint_of(path);
    std::ofstream list(folder_ / marker, std::ios::app);
    if (!(list << written_[file] << ' ' << file.string() << '\n' << std::flush)) {
      fail("cannot write {}: {}", (folder_ / marker).string(), system_reason());
    }
  });
}

void Dump::put(const fs::path &file, std::string_view text) {
  put(file, [&](const fs::path &path) { write_file(path, text); });
}

void Dump::remove_if(const std::function<bool(const fs::path &)> &is_stale) {
  std::erase_if(written_, [&](const auto &written) {
    return is_stale(written.first) && fs::remove(folder_ / written.first);
  });
}

void Dump::list_files() const {
  std::string list(marker_heading);
  for (const auto &[file, fingerprint] : written_) {
    list += fmt::format("{} {}\n", fingerprint, file.string());
  }
  replace_file(folder_ / marker, list);
}

void Dump::source(const Model &model, const Target &target) {
  if (folder_.empty()) {
    return;
  }
  first_architecture_ = target.architectures.front();
  make_folder(folder_);
  if (fs::exists(folder_ / marker)) {
    written_ = files_dumped_in(folder_);
  }
  remove_if([](const fs::path &file) { return file.stem() != "model"; });
  list_files();
  // Compiling a dump's own model into the same dump leaves that model as it is.
  if (is_same_file(options_.model, folder_ / "model.frit")) {
    return;
  }
  put("model.frit", fmt::format("# {}\n{}", command_of(options_, target), text_of(model)));
  if (!options_.records.empty() && !is_same_file(options_.records, folder_ / "model.records")) {
    put("model.records", read_file(options_.records));
  }
  if (options_.with_weights && !model.weights.empty()) {
    put("model.safetensors", [&](const fs::path &path) { write_safetensors(path, model.weights); });
  } else {
    remove_if([](const fs::path &file) { return file == "model.safetensors"; });
  }
  list_files();
}

PassObserver Dump::passes_of(const std::string &entry) {
  if (folder_.empty()) {
    return {};
  }
  return [this, entry](std::string_view pass, const Graph &graph) {
    put(fmt::format("passes/{:02}-{}.frit", ++passes_, pass),
        text_of(Model{.entries = {{entry, graph}}}));
  };
}

fs::path Dump::folder_for(const Target &target) const {
  const std::string &architecture = target.architectures.front();
  return architecture == first_architecture_ ? "kernels" : "kernels/" + architecture;
}

void Dump::plan(const Plan &plan, const Target &target) {
  if (folder_.empty()) {
    return;
  }
  const fs::path folder = folder_for(target);
  // A target that is planned again has other kernels.
  remove_if([&](const fs::path &file) { return file.parent_path() == folder; });
  std::vector<std::string> symbols;
  for (const Graph &kernel : plan.kernels) {
    symbols.push_back(symbol_of(kernel));
    put(folder / (symbols.back() + ".frit"), text_of(kernel));
  }
  std::string groups = groups_of("prepare", plan.prepare, symbols);
  for (const EntryPlan &entry : plan.entries) {
    for (size_t index = 0; index < entry.flow.sequences.size(); ++index) {
      groups += groups_of(fmt::format("sequence {} of {}", index, entry.name),
                          entry.flow.sequences[index], symbols);
    }
    groups += groups_of("entry " + entry.name, entry.sequence, symbols);
  }
  const bool is_first = target.architectures.front() == first_architecture_;
  put((is_first ? fs::path() : folder) / "groups.txt", groups);
}

void Dump::kernels(const std::vector<CompiledKernel> &kernels, const Target &target) {
  if (folder_.empty()) {
    return;
  }
  for (const CompiledKernel &kernel : kernels) {
    for (const auto &[name, ending] : kernel_files) {
      if (fs::exists(kernel.folder / name)) {
        put(folder_for(target) / (kernel.symbol + ending), read_file(kernel.folder / name));
      }
    }
  }
}

}  // namespace frit
