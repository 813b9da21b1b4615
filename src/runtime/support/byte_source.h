#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace frit::runtime {

// Where weights come from: a file, or memory that the caller owns. A file is read and never mapped,
// since whoever writes to a mapped file changes, or by cutting it short kills, all that map it.
class ByteSource {
 public:
  explicit ByteSource(const std::string &path);
  // `name` is what messages call it.
  ByteSource(std::span<const std::byte> memory, std::string name)
      : name_(std::move(name)), memory_(memory.data()), size_(memory.size()) {}
  ByteSource(const ByteSource &) = delete;
  ByteSource &operator=(const ByteSource &) = delete;
  ~ByteSource();

  const std::string &name() const { return name_; }
  uint64_t size() const { return size_; }
  // Null for a file.
  const std::byte *memory() const { return memory_; }

  // The bytes must be within `size`. Any thread may call this.
  void read(uint64_t offset, void *to, size_t bytes) const;
  std::string text(uint64_t offset, size_t bytes) const;
  // Throws if the file was written to since it was opened.
  void check_unchanged() const;

 private:
  ByteSource() = default;
  [[noreturn]] void refuse_read(const std::string &reason) const;

  std::string name_;
  const std::byte *memory_ = nullptr;
  uint64_t size_ = 0;
  int file_ = -1;
  std::pair<int64_t, int64_t> written_at_;  // seconds and nanoseconds
};

}  // namespace frit::runtime
