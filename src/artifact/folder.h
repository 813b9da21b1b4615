#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

// An artifact's folder: what it holds, and how it is recognised and replaced.

namespace frit {

// The first two keys of plan.json.
constexpr std::string_view artifact_format = "frit-artifact";
constexpr int artifact_version = 1;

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
};

// The plan.json of a folder. Throws unless it is an artifact of this version.
nlohmann::json read_plan(const std::filesystem::path &folder);

// Throws unless `destination` is missing, an empty folder or an artifact.
void check_destination(const std::filesystem::path &destination);

// Has `fill` write an artifact in a new folder, which then takes the place of `destination`. Files
// that the user added to an earlier artifact there are kept.
void publish(const std::filesystem::path &destination,
             const std::function<void(const std::filesystem::path &)> &fill);

}  // namespace frit
