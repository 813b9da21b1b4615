#include "runtime/support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "runtime/support/failure.h"

namespace frit::runtime {

MappedFile::MappedFile(const std::string &path) {
  // O_NONBLOCK keeps a named pipe from stopping the caller.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  std::string problem;
  if (file < 0 || fstat(file, &status) != 0) {
    problem = std::generic_category().message(errno);
  } else if (!S_ISREG(status.st_mode)) {
    problem = "it is not a file";
  } else if (status.st_size > 0) {
    void *data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED) {
      problem = std::generic_category().message(errno);
    } else {
      bytes_ = {static_cast<std::byte *>(data), static_cast<size_t>(status.st_size)};
    }
  }
  if (file >= 0) {
    close(file);
  }
  if (!problem.empty()) {
    refuse(FRIT_INVALID_WEIGHTS, "cannot read the weights ", path, ": ", problem);
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(bytes_.data(), bytes_.size());
  }
}

void MappedFile::evict(std::span<const std::byte> part) {
  const size_t into_page = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte *>(part.data()) - into_page, part.size() + into_page, MADV_DONTNEED);
}

}  // namespace frit::runtime
