#include "runtime/cuda/graph_cache.h"

#include <algorithm>
#include <limits>

namespace frit::runtime::cuda {
namespace {

constexpr size_t max_graphs = 64;
constexpr uint64_t calls_of_a_habit = 16;
// A kernel that makes this many elements runs for longer than the host takes to launch it.
constexpr int64_t many_elements = 1 << 22;
constexpr size_t library_form = std::numeric_limits<size_t>::max();

}  // namespace

size_t GraphCache::form_for(const Job &job, const Launch &launch) {
  return !job.skips(launch) && library_.takes(job, launch) ? library_form : form_of(job, launch);
}

Handle GraphCache::add_node(const Graph &graph, const Job &job, size_t index,
                            std::span<const size_t> predecessors) {
  const Launch &launch = job.launches[index];
  const bool is_library = graph.forms[index] == library_form;
  // Only a kernel can start before another ends, and the library's work is a graph.
  std::vector<Handle> awaited;
  std::vector<Handle> overlapped;
  for (const size_t earlier : predecessors) {
    const bool overlaps = writer_.overlap() && !is_library && graph.forms[earlier] != library_form;
    (overlaps ? overlapped : awaited).push_back(graph.nodes[earlier]);
  }
  Handle node = nullptr;
  if (is_library) {
    check(driver().add_graph_node(&node, graph.source.get(), awaited.data(), awaited.size(),
                                  library_.capture(job, launch).get()),
          "add a call of cuBLASLt to a CUDA graph");
    return node;
  }
  const KernelNode kernel = writer_.write(job, launch);
  check(
      driver().add_kernel_node(&node, graph.source.get(), awaited.data(), awaited.size(), &kernel),
      "add a kernel to a CUDA graph");
  for (const Handle &earlier : overlapped) {
    const Edge early;
    check(hopper_driver().add_edges(graph.source.get(), &earlier, &node, &early, 1),
          "order two kernels");
  }
  return node;
}

GraphCache::Graph GraphCache::build(const Job &job) {
  Handle source = nullptr;
  check(driver().create_graph(&source, 0), "create a CUDA graph");
  Graph graph{.sequence = job.launches.data(),
              .values = job.values,
              .pointers = {job.pointers.begin(), job.pointers.end()},
              .source = {source, driver().destroy_graph},
              .executable = {nullptr, driver().destroy_executable}};

  if (job.launches.size() > 1) {
    writer_.share_out_memory(job);
  }
  // A launch that is skipped would break the order that passes through it, and the library's calls
  // share a workspace. With either, the launches form a chain.
  bool has_branches = true;
  for (const Launch &launch : job.launches) {
    graph.forms.push_back(form_for(job, launch));
    has_branches = has_branches && !job.skips(launch) && graph.forms.back() != library_form;
  }
  std::vector<size_t> previous;
  for (size_t index = 0; index < job.launches.size(); ++index) {
    const Launch &launch = job.launches[index];
    const std::vector<size_t> after = has_branches ? launch.after.value_or(previous) : previous;
    graph.nodes.push_back(job.skips(launch) ? nullptr : add_node(graph, job, index, after));
    previous = job.skips(launch) ? previous : std::vector{index};
  }
  Handle executable = nullptr;
  check(driver().instantiate_graph(&executable, source, 0), "instantiate a CUDA graph");
  graph.executable.reset(executable);
  return graph;
}

bool GraphCache::update(Graph &graph, const Job &job) {
  for (size_t index = 0; index < job.launches.size(); ++index) {
    const Launch &launch = job.launches[index];
    const auto wanted = job.pointers_of(launch);
    void **held = graph.pointers.data() + launch.first_argument;
    if (!job.skips(launch) && !std::equal(wanted.begin(), wanted.end(), held)) {
      if (form_for(job, launch) != graph.forms[index]) {
        return false;
      }
      if (graph.forms[index] != library_form) {
        const KernelNode kernel = writer_.write(job, launch);
        check(driver().update_kernel_node(graph.executable.get(), graph.nodes[index], &kernel),
              "update a CUDA graph");
      } else if (driver().update_graph_node(graph.executable.get(), graph.nodes[index],
                                            library_.capture(job, launch).get()) != 0) {
        return false;  // The library has launched other kernels for these pointers.
      }
      std::ranges::copy(wanted, held);
    }
  }
  return true;
}

// An allocator hands out the same few outputs in turn, and a graph that needs no update starts
// sooner than a kernel does. But only a kernel can start while the one before it ends, which gains
// more once the host is ahead.
Handle GraphCache::executable_for_one_launch(const Job &job) {
  if (writer_.overlap() && job.values[job.launches[0].elements] >= many_elements &&
      form_for(job, job.launches[0]) != library_form) {
    return nullptr;
  }
  auto *habit = std::ranges::find_if(habits_, [&](const Habit &each) {
    return std::ranges::equal(each.graph.pointers, job.pointers) &&
           each.graph.sequence == job.launches.data() && each.graph.values == job.values;
  });
  if (habit == habits_.end()) {
    habit = std::ranges::min_element(habits_, {}, &Habit::last_call);
    habit->calls = 0;
    habit->graph.executable.reset();
    habit->graph.sequence = job.launches.data();
    habit->graph.values = job.values;
    habit->graph.pointers.assign(job.pointers.begin(), job.pointers.end());
  }
  habit->last_call = ++short_calls_;
  if (++habit->calls == calls_of_a_habit) {
    habit->graph = build(job);
  }
  return habit->graph.executable.get();
}

Handle GraphCache::executable_for(const Job &job) {
  if (job.launches.size() == 1) {
    return executable_for_one_launch(job);
  }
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
  if (!found->executable || !update(*found, job)) {
    *found = build(job);
  }
  return found->executable.get();
}

}  // namespace frit::runtime::cuda
