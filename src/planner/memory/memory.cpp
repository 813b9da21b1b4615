#include "planner/memory/memory.h"

#include <algorithm>

#include "kernel/accesses.h"
#include "planner/memory/arena.h"
#include "planner/memory/branches.h"

namespace frit {
namespace {

// An empty axis counts as one element, since kernels clamp the reads that they discard.
Dim readable_bytes(const Buffer &buffer) {
  Shape shape;
  for (const Dim &extent : buffer.shape) {
    shape.push_back(max(extent, 1));
  }
  return bytes_in(buffer.type, shape);
}

class Placer {
 public:
  Placer(const Graph &graph, const std::vector<FusedGroup> &groups,
         const std::vector<Kernel> &kernels, const Storage &storage, std::map<Value, Buffer> homes,
         const std::map<size_t, size_t> &spares)
      : graph_(graph), groups_(groups), kernels_(kernels), storage_(storage), spares_(spares) {
    placement_.buffers = std::move(homes);
    placement_.in_place.resize(groups.size());
    for (size_t step = 0; step < groups.size(); ++step) {
      for (const auto &[value, evaluations] : groups[step].reads) {
        last_reads_[value] = step;
      }
    }
    for (const Value scatter : graph.nodes_of(Op::scatter)) {
      successors_.emplace(graph[scatter].operands[0], scatter);
    }
    for (const auto &[value, home] : placement_.buffers) {
      if (is_updatable(graph[value])) {
        old_values_.emplace(std::pair(home.space, home.index), value);
      }
    }
  }

  Placement place(bool has_branches) {
    for (size_t step = 0; step < groups_.size(); ++step) {
      for (const Value output : groups_[step].outputs) {
        if (storage_.parts.contains(output)) {
          place_part(step, output);
        } else if (graph_[output].op != Op::scatter) {
          place_output(step, output);
        }
      }
    }
    if (has_branches) {
      prolong_for_branches();
    }
    const Arena arena = plan_arena(lifetimes_);
    for (const auto &[value, lifetime] : lifetime_of_) {
      placement_.buffers.at(value).offset = arena.offsets[lifetime];
    }
    for (const auto &[value, state] : late_) {
      placement_.late_updates.push_back({placement_.buffers.at(value), state});
    }
    placement_.arena_bytes = arena.bytes;
    for (const auto &[value, buffer] : placement_.buffers) {
      if (last_reads_.contains(value) && !always_at_most(1, element_count(buffer.shape))) {
        placement_.arena_bytes = max(placement_.arena_bytes, readable_bytes(buffer));
      }
    }
    return std::move(placement_);
  }

 private:
  void prolong_for_branches() {
    // Kernels with more than this to read fill the machine by themselves.
    constexpr double most_bytes = 4 << 20;
    const std::vector<size_t> lasts = last_beside(groups_);
    for (size_t step = 0; step < groups_.size(); ++step) {
      for (const auto *values : {&kernels_[step].inputs, &groups_[step].outputs}) {
        for (const Value value : *values) {
          const auto found = lifetime_of_.find(value);
          if (found != lifetime_of_.end() &&
              nominal(lifetimes_[found->second].bytes) <= most_bytes) {
            lifetimes_[found->second].last = std::max(lifetimes_[found->second].last, lasts[step]);
          }
        }
      }
    }
  }

  // The whole lives from the first of its parts until it and they have all been read.
  void place_part(size_t step, Value part) {
    const auto &[whole, inset] = storage_.parts.at(part);
    Buffer buffer = {.type = storage_.types[whole], .shape = graph_[whole].shape};
    if (placement_.buffers.emplace(whole, buffer).second) {
      lifetime_of_[whole] = lifetimes_.size();
      shared_.insert(lifetimes_.size());
      lifetimes_.push_back({readable_bytes(buffer), step, step});
    }
    Lifetime &lifetime = lifetimes_[lifetime_of_[part] = lifetime_of_.at(whole)];
    // To a kernel, a part's buffer is as large as the whole's.
    lifetime.bytes = max(lifetime.bytes, readable_bytes(buffer) + inset);
    lifetime.last = std::max({lifetime.last, step, last_read_of(whole), last_read_of(part)});
    buffer.part_of = whole;
    buffer.inset = inset;
    placement_.buffers.emplace(part, buffer);
  }

  size_t last_read_of(Value value) const {
    return last_reads_.contains(value) ? last_reads_.at(value) : 0;
  }

  // A scatter goes on in the buffer of its data, so the two are placed as one.
  void place_output(size_t step, Value output) {
    const Value value = successors_.contains(output) ? successors_.at(output) : output;
    auto &buffers = placement_.buffers;
    if (buffers.contains(value) && !can_write_home(step, buffers.at(value))) {
      late_.emplace(value, buffers.at(value));
      if (Buffer &home = buffers.at(value); home.space == Space::variable) {
        home.index = spares_.at(home.index);
      } else {
        buffers.erase(value);
      }
      last_reads_[value] = groups_.size();
    }
    if (!buffers.contains(value)) {
      buffers[value] = {.type = storage_.types[value],
                        .shape = graph_[storage_.image_of(value)].shape};
      lifetime_of_[output] = lifetime_of_[value] = claim_arena(step, value);
    }
    buffers[output] = buffers.at(value);
  }

  bool can_write_home(size_t step, const Buffer &home) {
    const auto found = old_values_.find({home.space, home.index});
    if (found == old_values_.end()) {
      return true;
    }
    const Value old = found->second;
    if (!last_reads_.contains(old) || last_reads_.at(old) < step) {
      return true;
    }
    placement_.in_place[step] = std::ranges::count(dying_inputs(step), old) > 0;
    return placement_.in_place[step];
  }

  size_t claim_arena(size_t step, Value value) {
    const Dim bytes = readable_bytes(placement_.buffers.at(value));
    const size_t last = std::max(last_read_of(value), step);
    for (const Value input : dying_inputs(step)) {
      const auto found = lifetime_of_.find(input);
      if (found != lifetime_of_.end() && !shared_.contains(found->second) &&
          lifetimes_[found->second].bytes == bytes) {
        lifetimes_[found->second].last = last;
        placement_.in_place[step] = true;
        return found->second;
      }
    }
    lifetimes_.push_back({bytes, step, last});
    return lifetimes_.size() - 1;
  }

  // The inputs that a step reads last and may write over.
  std::vector<Value> dying_inputs(size_t step) const {
    const Kernel &kernel = kernels_[step];
    const std::vector<bool> overwritable = overwritable_inputs(kernel.graph);
    std::vector<Value> dying;
    for (size_t index = 0; index < kernel.inputs.size(); ++index) {
      if (overwritable[index] && last_reads_.at(kernel.inputs[index]) == step) {
        dying.push_back(kernel.inputs[index]);
      }
    }
    return dying;
  }

  const Graph &graph_;
  const std::vector<FusedGroup> &groups_;
  const std::vector<Kernel> &kernels_;
  const Storage &storage_;
  const std::map<size_t, size_t> &spares_;
  std::map<Value, size_t> last_reads_;
  std::map<Value, Value> successors_;
  std::map<std::pair<Space, size_t>, Value> old_values_;  // of what updates write over
  std::map<Value, Buffer> late_;
  std::vector<Lifetime> lifetimes_;
  std::map<Value, size_t> lifetime_of_;
  std::set<size_t> shared_;  // the lifetimes that several values have at once
  Placement placement_;
};

}  // namespace

Placement place_values(const Graph &graph, const std::vector<FusedGroup> &groups,
                       const std::vector<Kernel> &kernels, const Storage &storage,
                       std::map<Value, Buffer> homes, const std::map<size_t, size_t> &spares,
                       bool has_branches) {
  return Placer(graph, groups, kernels, storage, std::move(homes), spares).place(has_branches);
}

}  // namespace frit
