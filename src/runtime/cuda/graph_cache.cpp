#include "runtime/cuda/graph_cache.h"

#include <algorithm>

namespace frit::runtime::cuda {
namespace {

constexpr size_t max_graphs = 64;

}  // namespace

GraphCache::Graph GraphCache::build(const Job &job, NodeWriter &writer) {
  Handle source = nullptr;
  check(driver().create_graph(&source, 0), "create a CUDA graph");
  Graph graph{.sequence = job.launches.data(),
              .values = job.values,
              .pointers = {job.pointers.begin(), job.pointers.end()},
              .source = {source, driver().destroy_graph},
              .executable = {nullptr, driver().destroy_executable}};

  writer.share_out_memory(job);
  // Launches reuse each other's memory, so they form a chain.
  Handle previous = nullptr;
  for (const Launch &launch : job.launches) {
    Handle node = nullptr;
    if (!job.skips(launch)) {
      const KernelNode kernel = writer.write(job, launch);
      const bool waits = previous != nullptr && !writer.overlap();
      check(driver().add_kernel_node(&node, source, waits ? &previous : nullptr, waits ? 1 : 0,
                                     &kernel),
            "add a kernel to a CUDA graph");
      if (const Edge early; previous != nullptr && !waits) {
        check(hopper_driver().add_edges(source, &previous, &node, &early, 1), "order two kernels");
      }
      previous = node;
    }
    graph.nodes.push_back(node);
    graph.forms.push_back(form_of(job, launch));
  }
  Handle executable = nullptr;
  check(driver().instantiate_graph(&executable, source, 0), "instantiate a CUDA graph");
  graph.executable.reset(executable);
  return graph;
}

bool GraphCache::update(Graph &graph, const Job &job, NodeWriter &writer) {
  for (size_t index = 0; index < job.launches.size(); ++index) {
    const Launch &launch = job.launches[index];
    const auto wanted = job.pointers_of(launch);
    void **held = graph.pointers.data() + launch.first_argument;
    if (!job.skips(launch) && !std::equal(wanted.begin(), wanted.end(), held)) {
      if (form_of(job, launch) != graph.forms[index]) {
        return false;
      }
      const KernelNode kernel = writer.write(job, launch);
      check(driver().update_kernel_node(graph.executable.get(), graph.nodes[index], &kernel),
            "update a CUDA graph");
      std::ranges::copy(wanted, held);
    }
  }
  return true;
}

Handle GraphCache::executable_for(const Job &job, NodeWriter &writer) {
  const auto found = std::ranges::find_if(graphs_, [&](const Graph &graph) {
    return graph.sequence == job.launches.data() && graph.values == job.values;
  });
  if (found == graphs_.end()) {
    if (graphs_.size() == max_graphs) {
      graphs_.pop_back();  // The driver lets a graph that is in flight finish first.
    }
    graphs_.push_front({.sequence = job.launches.data(), .values = job.values});
    return nullptr;
  }
  graphs_.splice(graphs_.begin(), graphs_, found);
  if (!found->executable || !update(*found, job, writer)) {
    *found = build(job, writer);
  }
  return found->executable.get();
}

}  // namespace frit::runtime::cuda
