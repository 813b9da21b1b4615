#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <span>
#include <string>

#include "runtime/support/safetensors.h"

namespace frit::runtime {

// Tensors by name, and the open files or the memory that they lie in.
class Checkpoint {
 public:
  // Opens a safetensors file, the .json index of several, or a folder that has one of those.
  void add_path(const std::string &path);
  // The bytes of a safetensors file.
  void add_memory(std::span<const std::byte> file);
  // Sets the tensor's source to `data`.
  void add_tensor(const std::string &name, StoredTensor tensor, const void *data);

  const std::map<std::string, StoredTensor> &tensors() const { return tensors_; }
  // Throws if a file was written to since it was opened.
  void check_unchanged() const;

 private:
  void add_shards(const std::string &index);

  std::list<ByteSource> sources_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace frit::runtime
