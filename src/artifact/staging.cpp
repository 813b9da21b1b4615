#include "artifact/staging.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "artifact/folder.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/open_file.h"
#include "system/replacing.h"

// Several files cannot be renamed in one step. So the earlier artifact is first linked into a
// folder that appears in one, and goes in one. While that is there, readers take it for the
// artifact, and a compile that finds it puts its files back.

namespace frit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Files = std::set<fs::path>;

constexpr std::string_view plan_file = ArtifactFiles::plan;
// Within the earlier artifact's folder, this one has the plan of the files that are coming in.
constexpr std::string_view next_folder = ".next";

bool is_taken(const fs::path &path) {
  return fs::exists(fs::symlink_status(path));
}

// Relative, and with no link or folder among them.
Files files_under(const fs::path &folder) {
  Files files;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder)) {
    if (fs::is_regular_file(entry.symlink_status())) {
      files.insert(entry.path().lexically_relative(folder));
    }
  }
  return files;
}

// The folders on the way are made as private as those that they mirror.
void link_file(const fs::path &from, const fs::path &file, const fs::path &to) {
  fs::path way;
  for (const fs::path &part : file.parent_path()) {
    way /= part;
    fs::create_directory(to / way, from / way);
  }
  // Some file systems have no hard links.
  if (link((from / file).c_str(), (to / file).c_str()) != 0) {
    fs::copy_file(from / file, to / file);
  }
}

void move_file(const fs::path &from, const fs::path &file, const fs::path &to) {
  make_folder((to / file).parent_path());
  fs::rename(from / file, to / file);
}

void remove_emptied_folders(const fs::path &folder, const Files &files) {
  for (const fs::path &file : files) {
    fs::path above = file.parent_path();
    while (!above.empty() && rmdir((folder / above).c_str()) == 0) {
      above = above.parent_path();
    }
  }
}

// A volume that was just formatted has a "lost+found".
bool holds_nothing(const fs::path &folder) {
  return std::ranges::all_of(fs::directory_iterator(folder), [](const fs::path &path) {
    const std::string name = path.filename();
    return name.starts_with(TemporaryFolder::prefix) || name == "lost+found";
  });
}

// Fills `kept` with what loading the earlier artifact takes, and with what putting it back does.
void keep_earlier(const fs::path &folder, const std::optional<Json> &plan, const Files &files,
                  const fs::path &kept) {
  for (const fs::path &file : files) {
    link_file(folder, file, kept);
  }
  if (!plan) {
    return;
  }
  const ArtifactFiles names(plan->at("name").get<std::string>());
  for (const fs::path &file : {fs::path(names.shared_library), fs::path(names.weights)}) {
    if (!file.has_parent_path() && !files.contains(file) && is_taken(folder / file)) {
      fs::create_symlink(".." / file, kept / file);
    }
  }
}

}  // namespace

Staging::Staging(const fs::path &destination) : name_(destination) {
  if (destination.empty()) {
    fail("the artifact's folder has an empty name");
  }
  destination_ = fs::weakly_canonical(fs::absolute(destination));
  // Compiles into one folder take turns.
  const OpenFile turn(destination_ / ".");
  turn.lock();
  check_destination();
}

Staging::~Staging() {
  stage_.reset();
  for (const fs::path &folder : folders_made_) {
    rmdir(folder.c_str());
  }
}

void Staging::check_destination() const {
  fs::path nearest = destination_;
  while (!fs::exists(nearest)) {
    nearest = nearest.parent_path();
  }
  if (nearest != destination_ && !fs::is_directory(nearest)) {
    fail("cannot make {}: {} is not a folder", name_.string(), nearest.string());
  }
  if (nearest == destination_ &&
      !(fs::is_directory(nearest) && (is_taken(nearest / ArtifactFiles::earlier) ||
                                      find_plan(nearest) || holds_nothing(nearest)))) {
    fail("{} exists and is not a Frit artifact; choose a new or empty folder", name_.string());
  }
  if (access(nearest.c_str(), W_OK) != 0) {
    fail("cannot write in {}: {}", nearest.string(), system_reason());
  }
}

fs::path Staging::part(const char *name) {
  if (!stage_) {
    interrupts_.emplace();
    for (fs::path folder = destination_; !fs::exists(folder); folder = folder.parent_path()) {
      folders_made_.push_back(folder);
    }
    make_folder(destination_);
    stage_.emplace(destination_);
  }
  make_folder(stage_->path() / name);
  return stage_->path() / name;
}

void Staging::seal() {
  const fs::path staged = folder();
  Json files = Json::object();
  for (const fs::path &file : files_under(staged)) {
    if (file != plan_file) {
      files[file.string()] = fingerprint_of(staged / file);
    }
  }
  std::string plan = read_file(staged / plan_file);
  plan.insert(plan.rfind("\n}"), ",\n  \"files\": " + files.dump());
  write_file(staged / plan_file, plan);
}

void Staging::publish() {
  const fs::path staged = folder();
  const OpenFile turn(destination_);
  turn.lock();
  roll_back();
  check_destination();
  const std::optional<Json> plan = find_plan(destination_);
  Files leaving = plan ? files_written(destination_, *plan) : Files();
  if (plan) {
    leaving.emplace(plan_file);
  }
  const Files coming = files_under(staged);
  for (const fs::path &file : coming) {
    const fs::path place = destination_ / file;
    if (!leaving.contains(file) && (!is_plain_path(destination_, file) || is_taken(place))) {
      if (!is_plain_path(destination_, file) ||
          fingerprint_of(place) != fingerprint_of(staged / file)) {
        fail("{} is not as a compile wrote it, and would be overwritten; move it away{}",
             (name_ / (is_plain_path(destination_, file) ? file : *file.begin())).string(),
             file == ArtifactFiles::weights ? ", or compile with --no-weights" : "");
      }
      leaving.insert(file);
    }
    succeed(place, staged / file);
  }

  const fs::path kept = part("earlier");
  keep_earlier(destination_, plan, leaving, kept);
  make_folder(kept / next_folder);
  link_file(staged, plan_file, kept / next_folder);
  check_interrupts();
  fs::rename(kept, destination_ / ArtifactFiles::earlier);
  try {
    // All go before any comes, so that not even a program that opens them by name finds a mixture.
    // By their name, the weights come last.
    for (const fs::path &file : leaving) {
      fs::remove(destination_ / file);
    }
    for (const fs::path &file : coming) {
      move_file(staged, file, destination_);
    }
    fs::rename(destination_ / ArtifactFiles::earlier, kept);
  } catch (const std::runtime_error &) {
    roll_back();
    throw;
  }
  remove_emptied_folders(destination_, leaving);
}

void Staging::roll_back() {
  const fs::path earlier = destination_ / ArtifactFiles::earlier;
  if (!is_taken(earlier)) {
    return;
  }
  const std::optional<Json> next = find_plan(earlier / next_folder);
  if (!next || fs::is_symlink(earlier)) {
    fail("{} is not as a compile wrote it; move it away", earlier.string());
  }
  Files arrived = files_written(destination_, *next);
  if (find_plan(destination_) == next) {
    arrived.emplace(plan_file);
  }
  for (const fs::path &file : arrived) {
    fs::remove(destination_ / file);
  }
  const fs::path scratch = part("returning");
  for (const fs::path &file : files_under(earlier)) {
    if (*file.begin() != next_folder && is_plain_path(destination_, file) &&
        !is_taken(destination_ / file)) {
      link_file(earlier, file, scratch);
      move_file(scratch, file, destination_);
    }
  }
  fs::rename(earlier, scratch / "done");
  fs::remove_all(scratch);
  remove_emptied_folders(destination_, arrived);
}

}  // namespace frit
