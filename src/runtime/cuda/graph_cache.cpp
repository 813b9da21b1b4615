#include "runtime/cuda/graph_cache.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <limits>
#include <set>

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

GraphCache::Graph::Graph(std::span<const Job> jobs) {
  for (const Job &job : jobs) {
    parts.push_back({.sequence = job.commands.data(),
                     .values = job.values,
                     .transfer = job.transfer == nullptr ? TransportCall() : *job.transfer});
  }
}

Owned GraphCache::capture(const std::function<void(Handle stream)> &work) {
  if (!capturing_stream_) {
    capturing_stream_ = create_stream();
  }
  Handle stream = capturing_stream_.get();
  Handle graph = nullptr;
  check(driver().begin_capture(stream, capture_mode_relaxed), "capture a library's call");
  try {
    work(stream);
  } catch (...) {
    driver().end_capture(stream, &graph);
    const Owned discarded(graph, driver().destroy_graph);
    throw;
  }
  check(driver().end_capture(stream, &graph), "capture a library's call");
  return {graph, driver().destroy_graph};
}

Owned GraphCache::capture(const Job &job, const Command &command) {
  return capture([&](Handle stream) { library_.run(job, command, stream); });
}

Handle GraphCache::add_node(Handle source, const Job &job, const Command &command, bool is_kernel,
                            std::span<const Node> predecessors) {
  // Only a kernel can start before another ends, and the library's work is a graph.
  std::vector<Handle> awaited;
  std::vector<Handle> overlapped;
  for (const Node &earlier : predecessors) {
    const bool overlaps = writer_.uses_pdl() && is_kernel && earlier.is_kernel;
    (overlaps ? overlapped : awaited).push_back(earlier.handle);
  }
  Handle node = nullptr;
  if (!is_kernel) {
    check(driver().add_graph_node(&node, source, awaited.data(), awaited.size(),
                                  capture(job, command).get()),
          "add a call of cuBLASLt to a CUDA graph");
    return node;
  }
  const KernelNode kernel = writer_.write(job, command);
  check(driver().add_kernel_node(&node, source, awaited.data(), awaited.size(), &kernel),
        "add a kernel to a CUDA graph");
  for (const Handle &earlier : overlapped) {
    const Edge early;
    check(hopper_driver().add_edges(source, &earlier, &node, &early, 1), "order two kernels");
  }
  return node;
}

std::vector<GraphCache::Node> GraphCache::add_part(Handle source, Part &part, const Job &job,
                                                   const std::vector<Node> &before) {
  if (job.commands.size() > 1) {
    writer_.share_out_memory(job);
  }
  part.pointers.assign(job.pointers.begin(), job.pointers.end());
  part.variants.clear();
  // A launch that is skipped would break the order that passes through it, and the library's calls
  // share a workspace. With either, the launches form a chain.
  bool has_branches = true;
  for (const Command &command : job.commands) {
    part.variants.push_back(variant_for(job, command));
    has_branches = has_branches && !job.skips(command) && part.variants.back() != library_variant;
  }
  const auto node_at = [&](size_t index) {
    return Node{part.nodes[index], part.variants[index] != library_variant};
  };
  part.nodes.resize(job.commands.size());
  std::vector<size_t> previous;
  std::set<size_t> last;
  for (size_t index = 0; index < job.commands.size(); ++index) {
    const Command &command = job.commands[index];
    if (job.skips(command)) {
      continue;
    }
    std::vector<Node> after;
    for (const size_t earlier : has_branches ? command.after.value_or(previous) : previous) {
      after.push_back(node_at(earlier));
      last.erase(earlier);
    }
    part.nodes[index] =
        add_node(source, job, command, node_at(index).is_kernel, after.empty() ? before : after);
    previous = {index};
    last.insert(index);
  }
  std::vector<Node> ends;
  std::ranges::transform(last, std::back_inserter(ends), node_at);
  return ends;
}

GraphCache::Node GraphCache::add_collective(Handle source, Part &part,
                                            const std::vector<Node> &before) {
  if (!part.collective) {
    part.collective = capture([&](Handle stream) {
      part.transfer.run(stream);
      part.transfer.transport->wait(stream);
    });
  }
  std::vector<Handle> awaited;
  std::ranges::transform(before, std::back_inserter(awaited), &Node::handle);
  Handle node = nullptr;
  check(
      driver().add_graph_node(&node, source, awaited.data(), awaited.size(), part.collective.get()),
      "add a collective to a CUDA graph");
  return {node, /*is_kernel=*/false};
}

void GraphCache::build(Graph &graph, std::span<const Job> jobs) {
  graph.executable.reset();
  Handle source = nullptr;
  check(driver().create_graph(&source, 0), "create a CUDA graph");
  graph.source = {source, driver().destroy_graph};
  std::vector<Node> ends;
  std::deque<Node> under_way;  // a branch of collectives, in the order that all ranks keep
  for (size_t index = 0; index < jobs.size(); ++index) {
    Part &part = graph.parts[index];
    if (jobs[index].transfer == nullptr) {
      ends = add_part(source, part, jobs[index], ends);
    } else if (part.transfer.collective) {
      std::vector<Node> before = ends;
      if (!under_way.empty()) {
        before.push_back(under_way.back());
      }
      under_way.push_back(add_collective(source, part, before));
    } else {
      ends.push_back(under_way.front());
      under_way.pop_front();
    }
  }
  Handle executable = nullptr;
  check(driver().instantiate_graph(&executable, source, 0), "instantiate a CUDA graph");
  graph.executable = {executable, driver().destroy_executable};
}

bool GraphCache::update(Handle executable, Part &part, const Job &job) {
  for (size_t index = 0; index < job.commands.size(); ++index) {
    const Command &command = job.commands[index];
    const auto wanted = job.pointers_of(command);
    void **held = part.pointers.data() + command.first_argument;
    if (!job.skips(command) && !std::equal(wanted.begin(), wanted.end(), held)) {
      if (variant_for(job, command) != part.variants[index]) {
        return false;
      }
      if (part.variants[index] != library_variant) {
        const KernelNode kernel = writer_.write(job, command);
        check(driver().update_kernel_node(executable, part.nodes[index], &kernel),
              "update a CUDA graph");
      } else if (driver().update_graph_node(executable, part.nodes[index],
                                            capture(job, command).get()) != 0) {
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
    return !each.graph.parts.empty() && each.graph.parts[0].is_of(job) &&
           std::ranges::equal(each.graph.parts[0].pointers, job.pointers);
  });
  if (habit == habits_.end()) {
    habit = std::ranges::min_element(habits_, {}, &Habit::last_call);
    habit->calls = 0;
    habit->graph.executable.reset();
    habit->graph.parts.resize(1);
    // Its vectors keep their memory, since an allocation would show in so short a call.
    Part &part = habit->graph.parts[0];
    part.sequence = job.commands.data();
    part.values = job.values;
    part.pointers.assign(job.pointers.begin(), job.pointers.end());
  }
  habit->last_call = ++short_calls_;
  if (++habit->calls == calls_of_a_habit) {
    build(habit->graph, {&job, 1});
  }
  return habit->graph.executable.get();
}

Handle GraphCache::executable_for(std::span<const Job> jobs) {
  if (jobs.size() == 1 && jobs[0].commands.size() == 1) {
    return executable_for_one_launch(jobs[0]);
  }
  const auto found = std::ranges::find_if(graphs_, [&](const Graph &graph) {
    return std::ranges::equal(graph.parts, jobs, &Part::is_of);
  });
  if (found == graphs_.end()) {
    if (graphs_.size() == max_graphs) {
      graphs_.pop_back();  // The driver lets a graph that is in flight finish first.
    }
    graphs_.emplace_front(jobs);
    return nullptr;
  }
  graphs_.splice(graphs_.begin(), graphs_, found);
  const auto is_updated = [&](Part &part, const Job &job) {
    return update(found->executable.get(), part, job);
  };
  if (!found->executable || !std::ranges::equal(found->parts, jobs, is_updated)) {
    build(*found, jobs);
  }
  return found->executable.get();
}

}  // namespace frit::runtime::cuda
