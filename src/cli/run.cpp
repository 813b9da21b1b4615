#include <fmt/core.h>

#include <set>

#include "cli/commands.h"
#include "cli/loaded_call.h"
#include "formats/npy.h"
#include "system/files.h"

namespace frit::cli {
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

void run_command(const CallOptions &options, const std::filesystem::path &output) {
  const Description artifact = describe_artifact(options.artifact);
  const uint32_t index = choose_entry(artifact, options);
  const Description::Entry &entry = artifact.entries[index];
  const Tensors inputs = read_inputs(entry, options);
  LoadedCall call(load_artifact(options.artifact, artifact), artifact, index, inputs);
  call.run();

  make_folder(output);
  std::set<std::string> taken;
  for (size_t position = 0; position < entry.outputs.size(); ++position) {
    const std::string &name = entry.outputs[position].name;
    const Tensor result = call.output(position);
    const std::filesystem::path file = output / file_name_for(name, taken);
    write_npy(file, result);
    fmt::print("{}: {}{} in {}\n", name, name_of(result.type()),
               text_of(Shape(result.extents().begin(), result.extents().end())), file.string());
  }
}

}  // namespace frit::cli
