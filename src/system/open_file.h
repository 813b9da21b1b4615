#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

namespace frit {

// A file's or a folder's descriptor, which is negative if it could not be opened.
class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path &path, int flags = O_RDONLY)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() { close(number_); }

  int number() const { return number_; }
  // As `flock`. The lock goes with this object, or with the process, however that ends.
  bool lock(int kind = LOCK_EX) const { return flock(number_, kind) == 0; }

 private:
  int number_;
};

}  // namespace frit
