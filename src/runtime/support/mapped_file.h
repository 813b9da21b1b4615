#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace frit::runtime {

// A file of weights, mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  // Takes the pages of `part` out of the process's memory. Reading them brings them back.
  static void evict(std::span<const std::byte> part);

 private:
  std::span<std::byte> bytes_;
};

}  // namespace frit::runtime
