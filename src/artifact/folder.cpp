#include "artifact/folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "ir/error.h"
#include "runtime/support/memory.h"
#include "system/files.h"
#include "system/replacing.h"

namespace frit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// Frit pads the header far more than other writers do, and spells a tensor's first key in its own
// way. The second spelling is that of earlier releases' Python.
bool has_frits_layout(const fs::path &weights) {
  std::ifstream stream(weights, std::ios::binary);
  uint64_t header_bytes = 0;
  stream.read(reinterpret_cast<char *>(&header_bytes), sizeof header_bytes);
  std::string header(std::min<uint64_t>(header_bytes, 4096), '\0');
  stream.read(header.data(), std::ssize(header));
  const auto has = [&](const char *text) { return header.find(text) != std::string::npos; };
  return (sizeof header_bytes + header_bytes) % runtime::block_alignment == 0 &&
         (has(R"({"data_offsets":)") || has(R"({"dtype": )") || header.starts_with("{} "));
}

bool is_frits_source(const std::string &file) {
  constexpr std::array whole = {"Makefile", "image.c", "plan.json", "kernels/prelude.h",
                                "frit/runtime.h"};
  constexpr std::array starts = {"runtime/",     "nlohmann/", "kernels/frit_kernel_",
                                 "frit_table_a", "program_a", "constants_a"};
  return std::ranges::count(whole, file) > 0 ||
         std::ranges::any_of(starts, [&](const char *start) { return file.starts_with(start); });
}

// For a plan.json that lists no files, they are known by their names and looks.
std::set<fs::path> usual_files(const fs::path &folder, const Json &plan) {
  const ArtifactFiles names(plan.at("name").get<std::string>());
  std::set<fs::path> files = {names.static_library, names.shared_library, names.header};
  if (has_frits_layout(folder / names.weights)) {
    files.emplace(names.weights);
  }
  if (const fs::path source = folder / names.source;
      plan.value("target", Json()) == "cpp" && fs::is_directory(source)) {
    for (const fs::path &file : fs::recursive_directory_iterator(source)) {
      if (is_frits_source(file.lexically_relative(source))) {
        files.insert(file.lexically_relative(folder));
      }
    }
  }
  return files;
}

// Version 1 had flat lists of launches. Its library has its own copy of the program, so only the
// entries' sequences, which the tools read, are turned into commands.
void migrate_from_version_1(Json &plan) {
  plan["version"] = 2;
  for (Json &entry : plan["program"]["entries"]) {
    Json arguments = Json::array();
    Json commands = Json::array();
    for (Json &old : entry["launches"]) {
      const Json launch = {
          {"kernel", old["kernel"]}, {"symbols", old["symbols"]}, {"variants", old["grids"]}};
      Json action = {{"launch", launch}};
      if (old.contains("library")) {
        Json gemm = {{"bias", nullptr}, {"addend", nullptr}};
        gemm.update(old["library"]);
        action = {{"extern_call", {{"gemm", gemm}, {"otherwise", launch}}}};
      }
      commands.push_back({{"action", action},
                          {"first_argument", arguments.size()},
                          {"argument_count", old["arguments"].size()},
                          {"elements", old["elements"]},
                          {"after", old["after"]},
                          {"label", old.value("label", "")}});
      arguments.insert(arguments.end(), old["arguments"].begin(), old["arguments"].end());
    }
    entry["sequence"] = {{"steps", entry["steps"]},
                         {"arguments", arguments},
                         {"commands", commands},
                         {"arena_bytes", entry["arena_bytes"]}};
  }
}

}  // namespace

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

std::set<fs::path> files_written(const fs::path &folder, const Json &plan) {
  const bool has_list = plan.contains("files");
  std::set<fs::path> files = has_list ? std::set<fs::path>() : usual_files(folder, plan);
  if (has_list) {
    for (const auto &[file, fingerprint] : plan.at("files").items()) {
      if (is_plain_path(folder, file) && fingerprint != "" &&
          fingerprint == fingerprint_of(folder / file)) {
        files.insert(file);
      }
    }
  }
  std::erase_if(files, [&](const fs::path &file) {
    return !is_plain_path(folder, file) || !fs::is_regular_file(fs::symlink_status(folder / file));
  });
  return files;
}

ArtifactFolder::ArtifactFolder(fs::path folder) : folder_(std::move(folder)) {
  const fs::path earlier = folder_ / ArtifactFiles::earlier;
  files_ = fs::is_directory(earlier) ? earlier : folder_;
  struct stat status = {};
  stat(file(ArtifactFiles::plan).c_str(), &status);
  plan_identity_ =
      fmt::format("{} {} {}", status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

Json ArtifactFolder::read_plan() const {
  std::optional<Json> plan = find_plan(files_);
  if (!plan) {
    check_current();
    fail("{} is not a Frit artifact: {}", folder_.string(),
         fs::is_directory(folder_) ? "it has no valid plan.json" : "there is no such folder");
  }
  try {
    if ((*plan)["version"] == 1) {
      migrate_from_version_1(*plan);
    }
  } catch (const Json::exception &error) {
    fail("{} is damaged: {}", (folder_ / ArtifactFiles::plan).string(), error.what());
  }
  if ((*plan)["version"] != artifact_version) {
    fail("{} has artifact version {}, and this Frit reads 1 to {}; compile the model again",
         folder_.string(), (*plan)["version"].dump(), artifact_version);
  }
  return *plan;
}

void ArtifactFolder::check_current() const {
  const ArtifactFolder now(folder_);
  if (now.files_ != files_ || now.plan_identity_ != plan_identity_) {
    fail("a compile replaced {} while it was being read; try again", folder_.string());
  }
}

}  // namespace frit
