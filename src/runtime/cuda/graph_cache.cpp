#include "runtime/cuda/graph_cache.h"

#include <algorithm>
#include <limits>

namespace frit::runtime::cuda {
namespace {

constexpr size_t max_graphs = 64;
constexpr uint64_t calls_of_a_habit = 16;
// A kernel that makes this many elements runs for longer than the host takes to launch it.
constexpr int64_t many_elements = 1 << 22;
constexpr size_t library_variant = std::numeric_limits<size_t>::max();

}  // namespace

size_t GraphCache::variant_for(const Job &job, const Command &command) {
  return !job.skips(command) && library_.takes(job, command) ? library_variant
                                                             : variant_of(job, command);
}

Handle GraphCache::add_node(const Graph &graph, const Job &job, size_t index,
                            std::span<const size_t> predecessors) {
  const Command &command = job.commands[index];
  const bool is_library = graph.variants[index] == library_variant;
  // Only a kernel can start before another ends, and the library's work is a graph.
  std::vector<Handle> awaited;
  std::vector<Handle> overlapped;
  for (const size_t earlier : predecessors) {
    const bool overlaps =
        writer_.uses_pdl() && !is_library && graph.variants[earlier] != library_variant;
    (overlaps ? overlapped : awaited).push_back(graph.nodes[earlier]);
  }
  Handle node = nullptr;
  if (is_library) {
    check(driver().add_graph_node(&node, graph.source.get(), awaited.data(), awaited.size(),
                                  library_.capture(job, command).get()),
          "add a call of cuBLASLt to a CUDA graph");
    return node;
  }
  const KernelNode kernel = writer_.write(job, command);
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
  Graph graph{.sequence = job.commands.data(),
              .values = job.values,
              .pointers = {job.pointers.begin(), job.pointers.end()},
              .source = {source, driver().destroy_graph},
              .executable = {nullptr, driver().destroy_executable}};

  if (job.commands.size() > 1) {
    writer_.share_out_memory(job);
  }
  // A launch that is skipped would break the order that passes through it, and the library's calls
  // share a workspace. With either, the launches form a chain.
  bool has_branches = true;
  for (const Command &command : job.commands) {
    graph.variants.push_back(variant_for(job, command));
    has_branches = has_branches && !job.skips(command) && graph.variants.back() != library_variant;
  }
  std::vector<size_t> previous;
  for (size_t index = 0; index < job.commands.size(); ++index) {
    const Command &command = job.commands[index];
    const std::vector<size_t> after = has_branches ? command.after.value_or(previous) : previous;
    graph.nodes.push_back(job.skips(command) ? nullptr : add_node(graph, job, index, after));
    previous = job.skips(command) ? previous : std::vector{index};
  }
  Handle executable = nullptr;
  check(driver().instantiate_graph(&executable, source, 0), "instantiate a CUDA graph");
  graph.executable.reset(executable);
  return graph;
}

bool GraphCache::update(Graph &graph, const Job &job) {
  for (size_t index = 0; index < job.commands.size(); ++index) {
    const Command &command = job.commands[index];
    const auto wanted = job.pointers_of(command);
    void **held = graph.pointers.data() + command.first_argument;
    if (!job.skips(command) && !std::equal(wanted.begin(), wanted.end(), held)) {
      if (variant_for(job, command) != graph.variants[index]) {
        return false;
      }
      if (graph.variants[index] != library_variant) {
        const KernelNode kernel = writer_.write(job, command);
        check(driver().update_kernel_node(graph.executable.get(), graph.nodes[index], &kernel),
              "update a CUDA graph");
      } else if (driver().update_graph_node(graph.executable.get(), graph.nodes[index],
                                            library_.capture(job, command).get()) != 0) {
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
  if (writer_.uses_pdl() && job.values[job.commands[0].elements] >= many_elements &&
      variant_for(job, job.commands[0]) != library_variant) {
    return nullptr;
  }
  auto *habit = std::ranges::find_if(habits_, [&](const Habit &each) {
    return std::ranges::equal(each.graph.pointers, job.pointers) &&
           each.graph.sequence == job.commands.data() && each.graph.values == job.values;
  });
  if (habit == habits_.end()) {
    habit = std::ranges::min_element(habits_, {}, &Habit::last_call);
    habit->calls = 0;
    habit->graph.executable.reset();
    habit->graph.sequence = job.commands.data();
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
  if (job.commands.size() == 1) {
    return executable_for_one_launch(job);
  }
  const auto found = std::ranges::find_if(graphs_, [&](const Graph &graph) {
    return graph.sequence == job.commands.data() && graph.values == job.values;
  });
  if (found == graphs_.end()) {
    if (graphs_.size() == max_graphs) {
      graphs_.pop_back();  // The driver lets a graph that is in flight finish first.
    }
    graphs_.push_front({.sequence = job.commands.data(), .values = job.values});
    return nullptr;
  }
  graphs_.splice(graphs_.begin(), graphs_, found);
  if (!found->executable || !update(*found, job)) {
    *found = build(job);
  }
  return found->executable.get();
}

}  // namespace frit::runtime::cuda
