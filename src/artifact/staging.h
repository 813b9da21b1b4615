#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "system/interrupts.h"
#include "system/temporary_folder.h"

namespace frit {

// Where a new artifact is put together, in a private folder within the one that it is for. So a
// compile needs no right beyond that folder, and never replaces the folder itself.
class Staging {
 public:
  // Throws unless `destination` is missing, an empty folder or an artifact. It writes nothing yet.
  explicit Staging(const std::filesystem::path &destination);
  Staging(const Staging &) = delete;
  Staging &operator=(const Staging &) = delete;
  // Unless `publish` has returned, the destination is then as it was.
  ~Staging();

  // For the artifact's files.
  std::filesystem::path folder() { return part("artifact"); }
  // For files on the way.
  std::filesystem::path workspace() { return part("work"); }

  // Lists the artifact's files in its plan.json, for the compile that replaces them to know.
  void seal();
  // Replaces the files that an earlier compile wrote, and no other: all of them or none, even if
  // the process is killed. Throws if a file of the user's is in the way.
  void publish();

 private:
  std::filesystem::path part(const char *name);
  void check_destination() const;
  void roll_back();

  std::filesystem::path name_;  // as the user spelled it
  std::filesystem::path destination_;
  std::vector<std::filesystem::path> folders_made_;  // the innermost first
  std::optional<DeferredInterrupts> interrupts_;
  std::optional<TemporaryFolder> stage_;
};

}  // namespace frit
