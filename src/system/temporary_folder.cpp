#include "system/temporary_folder.h"

#include <cstdlib>
#include <string>

#include "ir/error.h"
#include "system/files.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

constexpr int folder_flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

void remove_abandoned(const fs::path &parent) {
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(TemporaryFolder::prefix)) {
      continue;
    }
    if (const OpenFile folder(entry.path(), folder_flags); folder.lock(LOCK_EX | LOCK_NB)) {
      fs::remove_all(entry.path(), ignored);
    }
  }
}

}  // namespace

TemporaryFolder::TemporaryFolder(const fs::path &parent) {
  remove_abandoned(parent);
  // Until it is locked, another process may take the new folder for an abandoned one.
  while (path_.empty() || !fs::exists(path_)) {
    std::string name = fs::absolute(parent / prefix).string() + "XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      fail("cannot write in {}: {}", parent.string(), system_reason());
    }
    path_ = name;
    lock_.emplace(path_, folder_flags).lock();
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace frit
