#include "artifact/folder.h"

#include <fcntl.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "ir/error.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// The plan of an artifact of any version.
std::optional<Json> find_plan(const fs::path &folder) {
  if (!fs::is_regular_file(folder / ArtifactFiles::plan)) {
    return std::nullopt;
  }
  Json plan = Json::parse(read_file(folder / ArtifactFiles::plan), nullptr, false);
  if (!plan.is_object() || plan["format"] != artifact_format || !plan["name"].is_string()) {
    return std::nullopt;
  }
  return plan;
}

// The last name of the result is that of the folder itself, and not of a link to it.
fs::path resolved(const fs::path &destination) {
  const fs::path path = fs::weakly_canonical(fs::absolute(destination));
  return path.has_filename() ? path : path.parent_path();
}

// Hard links copy nothing, and leave the earlier folder whole until the new one replaces it.
void link_tree(const fs::path &from, const fs::path &to) {
  if (!fs::is_directory(fs::symlink_status(from))) {
    fs::create_hard_link(from, to);
    return;
  }
  fs::create_directory(to, from);
  for (const fs::directory_entry &entry : fs::directory_iterator(from)) {
    link_tree(entry.path(), to / entry.path().filename());
  }
}

void keep_other_files(const fs::path &earlier, const fs::path &folder) {
  const std::optional<Json> plan = find_plan(earlier);
  if (!plan) {
    return;
  }
  const ArtifactFiles files(plan->at("name").get<std::string>());
  std::set<fs::path> replaced = {files.static_library, files.shared_library, files.header,
                                 ArtifactFiles::weights, ArtifactFiles::plan};
  if (plan->value("target", Json()) == "cpp") {
    replaced.emplace(ArtifactFiles::source);
  }
  for (const fs::directory_entry &entry : fs::directory_iterator(earlier)) {
    const fs::path name = entry.path().filename();
    if (replaced.contains(name)) {
      continue;
    }
    if (fs::exists(folder / name)) {
      fail("{} is not part of the artifact there, and would be overwritten; move it away",
           entry.path().string());
    }
    link_tree(entry.path(), folder / name);
  }
}

// What was at `destination` ends up in the same folder as `folder`.
void swap_in(const fs::path &folder, const fs::path &destination) {
  if (std::rename(folder.c_str(), destination.c_str()) == 0 ||
      renameat2(AT_FDCWD, folder.c_str(), AT_FDCWD, destination.c_str(), RENAME_EXCHANGE) == 0) {
    return;
  }
  // Some network file systems cannot exchange two names.
  const fs::path earlier = folder.parent_path() / "earlier";
  if (std::rename(destination.c_str(), earlier.c_str()) != 0 ||
      std::rename(folder.c_str(), destination.c_str()) != 0) {
    const std::string reason = system_reason();
    std::rename(earlier.c_str(), destination.c_str());
    fail("cannot replace {}: {}", destination.string(), reason);
  }
}

fs::path nearest_folder_above(const fs::path &path) {
  fs::path above = path.parent_path();
  while (!fs::exists(above)) {
    above = above.parent_path();
  }
  return above;
}

}  // namespace

Json read_plan(const fs::path &folder) {
  std::optional<Json> plan = find_plan(folder);
  if (!plan) {
    fail("{} is not a Frit artifact: {}", folder.string(),
         fs::is_directory(folder) ? "it has no valid plan.json" : "there is no such folder");
  }
  if ((*plan)["version"] != artifact_version) {
    fail("{} has artifact version {}, and this Frit reads version {}; compile the model again",
         folder.string(), (*plan)["version"].dump(), artifact_version);
  }
  return *plan;
}

void check_destination(const fs::path &destination) {
  if (destination.empty()) {
    fail("the artifact's folder has an empty name");
  }
  const fs::path path = resolved(destination);
  if (!fs::exists(path)) {
    if (const fs::path above = nearest_folder_above(path); !fs::is_directory(above)) {
      fail("cannot make {}: {} is not a folder", destination.string(), above.string());
    }
  } else if (!fs::is_directory(path) || !(fs::is_empty(path) || find_plan(path))) {
    fail("{} exists and is not a Frit artifact; choose a new or empty folder",
         destination.string());
  }
}

void publish(const fs::path &destination, const std::function<void(const fs::path &)> &fill) {
  check_destination(destination);
  const fs::path path = resolved(destination);
  // A rename is atomic only within one file system, so the folder is made near where it will be.
  const TemporaryFolder stage(nearest_folder_above(path));
  const fs::path folder = stage.path() / "artifact";
  make_folder(folder);
  fill(folder);

  check_interrupts();
  check_destination(destination);
  keep_other_files(path, folder);
  make_folder(path.parent_path());
  swap_in(folder, path);
}

}  // namespace frit
