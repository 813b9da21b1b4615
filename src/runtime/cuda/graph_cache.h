#pragma once

#include <array>
#include <functional>
#include <list>
#include <vector>

#include "runtime/cuda/cublas_gemms.h"
#include "runtime/cuda/kernels.h"

namespace frit::runtime::cuda {

// A CUDA graph for each of the runs of jobs, at their shapes, that came most recently.
class GraphCache {
 public:
  GraphCache(NodeWriter &writer, CublasGemms &library) : writer_(writer), library_(library) {}

  // The graph that does the jobs in order. Only the nodes whose pointers have changed are updated.
  // The first jobs of some shapes get null: building takes longer than launching each kernel once.
  // A job of one launch gets null until its pointers too have come many times, since an update
  // would take longer than the launch. A long one always gets null.
  Handle executable_for(std::span<const Job> jobs);

 private:
  // What a graph holds of one job.
  struct Part {
    const Command *sequence = nullptr;
    Values values;
    std::vector<void *> pointers;  // that the nodes hold now
    std::vector<Handle> nodes;     // for each command, or null if it is skipped
    std::vector<size_t> variants;  // for each command
    TransportCall transfer;
    // All ranks must capture a collective together, so a graph that one builds again keeps this.
    Owned collective = {nullptr, nullptr};

    bool is_of(const Job &job) const {
      return sequence == job.commands.data() && values == job.values &&
             (job.transfer == nullptr || transfer == *job.transfer);
    }
  };

  struct Graph {
    std::vector<Part> parts;
    Owned source = {nullptr, nullptr};  // owns the nodes, which updates name
    Owned executable = {nullptr, nullptr};

    Graph() = default;
    // With no nodes yet.
    explicit Graph(std::span<const Job> jobs);
  };

  struct Node {
    Handle handle;
    bool is_kernel;
  };

  // A job of one launch, with the count of its calls. It has no nodes until that is high enough.
  struct Habit {
    Graph graph;
    uint64_t calls = 0;
    uint64_t last_call = 0;
  };

  Handle executable_for_one_launch(const Job &job);
  // A kernel's variant, or else `library_variant`.
  size_t variant_for(const Job &job, const Command &command);
  // What a library puts on the stream that `work` is given, as a graph. None of it runs.
  Owned capture(const std::function<void(Handle stream)> &work);
  Owned capture(const Job &job, const Command &command);
  Handle add_node(Handle source, const Job &job, const Command &command, bool is_kernel,
                  std::span<const Node> predecessors);
  Node add_collective(Handle source, Part &part, const std::vector<Node> &before);
  // Gives the nodes that none of the part's others waits for.
  std::vector<Node> add_part(Handle source, Part &part, const Job &job,
                             const std::vector<Node> &before);
  // With nodes for these jobs, of which it has the parts.
  void build(Graph &graph, std::span<const Job> jobs);
  // False if a node would need another function, which takes a new graph.
  bool update(Handle executable, Part &part, const Job &job);

  NodeWriter &writer_;
  CublasGemms &library_;
  Owned capturing_stream_ = {nullptr, nullptr};
  std::list<Graph> graphs_;  // the most recently used first
  std::array<Habit, 8> habits_;
  uint64_t short_calls_ = 0;
};

}  // namespace frit::runtime::cuda
