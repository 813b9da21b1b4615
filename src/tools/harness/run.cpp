#include "harness/run.h"

#include <fmt/core.h>

#include <set>

#include "formats/npy.h"
#include "harness/loaded_call.h"
#include "system/files.h"
#include "system/replacing.h"

namespace frit::tools {
namespace {

constexpr size_t max_stem_bytes = 200;

// An output's name may be any text, and must neither leave the folder nor replace another's file.
std::string file_name_for(std::string name, std::set<std::string> &taken) {
  name.resize(std::min(name.size(), max_stem_bytes));
  for (char &character : name) {
    character = character == '/' || character == '\0' ? '_' : character;
  }
  while (!taken.insert(name).second) {
    name += '_';
  }
  return name + ".npy";
}

}  // namespace

std::string run_once(const Description &artifact, const CallOptions &options,
                     const std::filesystem::path &output) {
  const Description::Entry &entry = artifact.entry_named(options.entry);
  const Tensors inputs = read_inputs(entry, options);
  LoadedCall call(load_artifact(artifact), entry, inputs);
  call.run();

  make_folder(output);
  std::set<std::string> taken;
  std::vector<std::filesystem::path> files;
  for (const Port &port : entry.outputs) {
    files.push_back(output / file_name_for(port.name, taken));
  }
  std::string report;
  replace_files(files, [&](size_t position, const std::filesystem::path &file) {
    const Tensor result = call.output(position);
    write_npy(file, result);
    report += fmt::format("{}: {} in {}\n", entry.outputs[position].name, type_text(result),
                          files[position].string());
  });
  return report;
}

}  // namespace frit::tools
