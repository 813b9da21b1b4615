#include "system/temporary_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "ir/error.h"
#include "system/files.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

int open_folder(const fs::path &path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void remove_abandoned(const fs::path &parent) {
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(TemporaryFolder::prefix)) {
      continue;
    }
    if (const int folder = open_folder(entry.path()); folder >= 0) {
      if (flock(folder, LOCK_EX | LOCK_NB) == 0) {
        fs::remove_all(entry.path(), ignored);
      }
      close(folder);
    }
  }
}

}  // namespace

TemporaryFolder::TemporaryFolder(const fs::path &parent) {
  remove_abandoned(parent);
  // Until it is locked, another process may take the new folder for an abandoned one.
  while (path_.empty() || !fs::exists(path_)) {
    if (lock_ >= 0) {
      close(lock_);
    }
    std::string name = fs::absolute(parent / prefix).string() + "XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      fail("cannot write in {}: {}", parent.string(), system_reason());
    }
    path_ = name;
    lock_ = open_folder(path_);
    flock(lock_, LOCK_EX);
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  close(lock_);
}

}  // namespace frit
