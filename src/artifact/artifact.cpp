#include "artifact/artifact.h"

#include "artifact/folder.h"
#include "artifact/header.h"
#include "artifact/libraries.h"
#include "artifact/plan_json.h"
#include "artifact/source_folder.h"
#include "formats/safetensors.h"
#include "system/files.h"

namespace frit {

void write_artifact(const Contents &contents, const std::filesystem::path &workspace,
                    const std::filesystem::path &folder) {
  const ArtifactFiles files(contents.name);
  const WrittenPlan plan = write_plan(contents);
  link_libraries(contents, plan, workspace);
  for (const std::string &library : {files.static_library, files.shared_library}) {
    std::filesystem::copy_file(workspace / library, folder / library);
  }
  write_file(folder / files.header, header_text(contents));
  write_file(folder / files.plan, plan.whole);
  if (contents.target.as_cpp) {
    write_source_folder(contents, plan, folder / files.source);
  }
  if (contents.weights) {
    write_safetensors(folder / files.weights, *contents.weights);
  }
}

}  // namespace frit
