#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/description.h"
#include "harness/inputs.h"
#include "host/probe.h"
#include "host/session.h"

namespace frit::tools {

// For the C interface to read, while the tensor lives.
frit_tensor borrowed(const Tensor &tensor);

// With the weights in the folder.
std::shared_ptr<host::LoadedModel> load_artifact(const Description &artifact);
// `weights` has a tensor for each of the artifact's.
std::shared_ptr<host::LoadedModel> load_artifact(const Description &artifact,
                                                 const Tensors &weights);

// Says what is measured: a line that ends in `notes`, and one for each input.
std::string call_text(const Description &artifact, const Description::Entry &entry,
                      const Tensors &inputs, const std::string &notes);

Tensor download_tensor(const runtime::Memory &memory, const void *data, ElementType type,
                       const std::vector<int64_t> &extents);

// One launch of a call, with what plan.json says of it.
struct DescribedLaunch {
  Graph graph;
  SymbolValues dims;
  std::vector<std::string> layers;
};
DescribedLaunch describe_launch(const Description &artifact, const Description::Entry &entry,
                                const host::Probe::Launch &launch);

// A loaded artifact, with the tensors of one call in its memory. The outputs start poisoned.
class LoadedCall {
 public:
  LoadedCall(std::shared_ptr<host::LoadedModel> model, const Description::Entry &entry,
             const Tensors &inputs, int threads = 0);

  // For timing alone: each collective then gives back what this rank put in.
  void do_without_other_ranks(const Description::Collective &any);
  // Returns once the outputs are ready.
  void run();
  Tensor output(size_t index) const;
  // Resets the state, and opens the call up into its launches.
  host::Probe probe();

 private:
  frit_tensor describe(std::vector<int64_t> extents, int32_t type);
  void allocate(frit_tensor &tensor);

  frit_transport transport_ = {};
  int ranks_ = 0;
  host::Session session_;
  uint32_t entry_;
  host::Threads threads_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<runtime::Block> blocks_;
  std::vector<frit_tensor> inputs_;
  std::vector<frit_tensor> outputs_;
};

}  // namespace frit::tools
