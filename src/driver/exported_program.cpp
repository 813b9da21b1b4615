#include "driver/exported_program.h"

#include <sys/auxv.h>

#include <algorithm>
#include <vector>

#include "ir/error.h"
#include "system/files.h"
#include "system/process.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// In a virtual environment this program may be a link, so the path that it was started by counts.
std::string find_python() {
  const fs::path started = reinterpret_cast<const char *>(getauxval(AT_EXECFN));
  const fs::path beside = fs::absolute(started).replace_filename("python3");
  return fs::exists(beside) ? beside.string() : "python3";
}

void run_translator(const std::string &module, const std::string &packages, const fs::path &source,
                    const fs::path &script, const std::vector<std::string> &arguments) {
  const fs::path refusal = fs::path(script).replace_extension(".txt");
  // -P keeps the current folder from standing in for the package.
  std::vector<std::string> command = {find_python(), "-P", "-m", module, source, script, refusal};
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    run_program(command);
  } catch (const Error &error) {
    if (fs::exists(refusal)) {
      throw Error(read_file(refusal));
    }
    fail("reading {} takes a python3 with the packages {}, beside this program or on PATH: {}",
         source.string(), packages, error.what());
  }
}

}  // namespace

void translate_exported_program(const fs::path &file, const std::map<std::string, Range> &dims,
                                bool with_weights, const fs::path &script) {
  std::vector<std::string> arguments = {with_weights ? "1" : "0"};
  for (const auto &[name, range] : dims) {
    arguments.insert(arguments.end(), {name, std::to_string(range.min), std::to_string(range.max)});
  }
  run_translator("frit._torch", "frit and torch", file, script, arguments);
}

std::vector<fs::path> translate_language_model(const LanguageModelFolder &model,
                                               const fs::path &script) {
  if (!fs::exists(model.folder / "config.json")) {
    fail("{} is a folder, and has no config.json as a model of transformers' does",
         model.folder.string());
  }
  std::vector<std::string> arguments = {"--target=" + model.target,
                                        "--precision=" + model.precision};
  for (const auto &[name, range] : model.dims) {
    arguments.insert(arguments.end(),
                     {"--dim", name, std::to_string(range.min), std::to_string(range.max)});
  }
  for (const fs::path &file : model.calibration) {
    arguments.push_back("--calibration=" + file.string());
  }
  run_translator("frit.transformers", "frit, torch and transformers", fs::absolute(model.folder),
                 script, arguments);
  std::vector<fs::path> samples;
  for (const auto &entry :
       fs::recursive_directory_iterator(fs::path(script).replace_filename("calibration"))) {
    if (entry.is_regular_file()) {
      samples.push_back(entry);
    }
  }
  std::ranges::sort(samples);
  return samples;
}

}  // namespace frit
