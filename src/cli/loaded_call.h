#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/description.h"
#include "host/session.h"

namespace frit::cli {

using Tensors = std::map<std::string, Tensor>;

// The position of the entry that the options name.
uint32_t choose_entry(const Description &artifact, const CallOptions &options);
// Reads the inputs' files, and throws if the entry has no input of such a name.
Tensors read_inputs(const Description::Entry &entry, const CallOptions &options);

// An artifact, loaded, with the tensors of one call in its memory. The outputs start poisoned.
class LoadedCall {
 public:
  LoadedCall(const std::filesystem::path &folder, const Description &artifact, uint32_t entry,
             const Tensors &inputs);

  // Returns once the outputs are ready.
  void run();
  Tensor output(size_t index) const;

 private:
  frit_tensor describe(std::vector<int64_t> extents, int32_t type);
  void allocate(frit_tensor &tensor);

  host::Session session_;
  uint32_t entry_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<runtime::Block> blocks_;
  std::vector<frit_tensor> inputs_;
  std::vector<frit_tensor> outputs_;
};

}  // namespace frit::cli
