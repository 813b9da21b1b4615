#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "frit/runtime.h"
#include "runtime/support/failure.h"

namespace frit::host {

// An artifact's shared library, open. It is the file that was at the path at the time, even if an
// earlier one from the same path is still open.
class Library {
 public:
  // Throws a runtime::Failure.
  Library(const std::filesystem::path &file, const std::string &name);
  // Of the bytes that `file` had. Nothing that happens to the file then reaches the library, but
  // profilers find no symbols for it.
  Library(std::span<const char> code, const std::filesystem::path &file, const std::string &name);

  const frit_api &api() const { return *api_; }
  bool takes_seeds() const { return api_->size > offsetof(frit_api, seed_state); }
  // What NAME_api returns for another version, which may be null.
  template <typename Table>
  const Table *find_table(uint32_t version) const {
    return static_cast<const Table *>(static_cast<const void *>(get_api_(version)));
  }
  // The same, but it throws if there is none. `consequence` ends the message.
  template <typename Table>
  const Table &table(uint32_t version, const char *consequence = "") const {
    const auto *found = find_table<Table>(version);
    if (found == nullptr) {
      runtime::refuse(FRIT_INVALID_ARGUMENT, "another release of Frit made this artifact",
                      consequence);
    }
    return *found;
  }

 private:
  void open(const std::filesystem::path &source, const std::filesystem::path &file,
            const std::string &name);

  std::unique_ptr<void, int (*)(void *)> handle_;
  const frit_api *(*get_api_)(uint32_t) = nullptr;
  const frit_api *api_ = nullptr;
};

}  // namespace frit::host
