#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>

// An artifact's folder: what it holds, and how it is recognised and read.

namespace frit {

// The first two keys of plan.json.
constexpr std::string_view artifact_format = "frit-artifact";
constexpr int artifact_version = 2;

struct ArtifactFiles {
  explicit ArtifactFiles(const std::string &name)
      : static_library("lib" + name + ".a"),
        shared_library("lib" + name + ".so"),
        header(name + ".h") {}

  std::string static_library;
  std::string shared_library;
  std::string header;
  static constexpr std::string_view weights = "weights.safetensors";
  static constexpr std::string_view plan = "plan.json";
  static constexpr std::string_view source = "source";  // a folder, for the target "cpp" alone
  // A folder that has the whole of the earlier artifact, while a compile replaces its files.
  static constexpr std::string_view earlier = ".frit-earlier";
};

// The plan.json of an artifact of any version.
std::optional<nlohmann::json> find_plan(const std::filesystem::path &folder);

// Those files of `folder` that the compile of `plan` wrote, and nobody has changed since. They are
// relative, and plan.json is not among them.
std::set<std::filesystem::path> files_written(const std::filesystem::path &folder,
                                              const nlohmann::json &plan);

// The artifact that a folder holds at one moment. Read its files, and then call `check_current`.
// `python/frit/_artifact.py` reads a folder in the same way.
class ArtifactFolder {
 public:
  ArtifactFolder() = default;
  explicit ArtifactFolder(std::filesystem::path folder);

  const std::filesystem::path &name() const { return folder_; }
  std::filesystem::path file(std::string_view name) const { return files_ / name; }
  // Throws unless it is an artifact of this version.
  nlohmann::json read_plan() const;
  // Throws if a compile has replaced it, so that what was read may be of two artifacts.
  void check_current() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path files_;
  std::string plan_identity_;
};

}  // namespace frit
