#pragma once

#include <list>
#include <vector>

#include "runtime/cuda/kernels.h"

namespace frit::runtime::cuda {

// A CUDA graph for each of the entries and shapes that were called most recently.
class GraphCache {
 public:
  // The graph that does `job`. Only the nodes whose pointers have changed are updated. The
  // first job of some shapes gets null: building takes longer than launching each kernel once.
  Handle executable_for(const Job &job, NodeWriter &writer);

 private:
  struct Graph {
    const Launch *sequence = nullptr;
    Values values;
    std::vector<void *> pointers;       // that the nodes hold now
    std::vector<Handle> nodes;          // for each launch, or null if it is skipped
    std::vector<size_t> forms;          // for each launch
    Owned source = {nullptr, nullptr};  // owns the nodes, which updates name
    Owned executable = {nullptr, nullptr};
  };

  static Graph build(const Job &job, NodeWriter &writer);
  // False if a node would need another function, which takes a new graph.
  static bool update(Graph &graph, const Job &job, NodeWriter &writer);

  std::list<Graph> graphs_;  // the most recently used first
};

}  // namespace frit::runtime::cuda
