#include "runtime/support/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <system_error>

#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

constexpr std::string_view lfs_pointer = "version https://git-lfs";
constexpr const char *changed = "the file was written to meanwhile";

std::pair<int64_t, int64_t> written_at(const struct stat &status) {
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

// Delegating has the destructor run when this throws.
ByteSource::ByteSource(const std::string &path) : ByteSource() {
  name_ = path;
  // O_NONBLOCK keeps a named pipe from stopping the caller.
  file_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  if (file_ < 0 || fstat(file_, &status) != 0) {
    refuse_read(std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    refuse_read("it is not a file");
  }
  size_ = status.st_size;
  written_at_ = written_at(status);
  if (size_ >= lfs_pointer.size() && text(0, lfs_pointer.size()) == lfs_pointer) {
    refuse_read("it is a Git LFS pointer, and not the file itself; run `git lfs pull`");
  }
}

ByteSource::~ByteSource() {
  if (file_ >= 0) {
    close(file_);
  }
}

void ByteSource::read(uint64_t offset, void *to, size_t bytes) const {
  auto *start = static_cast<std::byte *>(to);
  if (file_ < 0) {
    std::copy_n(memory_ + offset, bytes, start);
    return;
  }
  for (size_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(file_, start + done, bytes - done, static_cast<off_t>(offset + done));
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      refuse_read(count == 0 ? changed : std::generic_category().message(errno));
    }
  }
}

std::string ByteSource::text(uint64_t offset, size_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, text.data(), bytes);
  return text;
}

void ByteSource::check_unchanged() const {
  struct stat status = {};
  if (file_ >= 0 && fstat(file_, &status) == 0 &&
      (written_at(status) != written_at_ || static_cast<uint64_t>(status.st_size) != size_)) {
    refuse_read(changed);
  }
}

void ByteSource::refuse_read(const std::string &reason) const {
  refuse(FRIT_INVALID_WEIGHTS, "cannot read the weights ", name_, ": ", reason);
}

}  // namespace frit::runtime
