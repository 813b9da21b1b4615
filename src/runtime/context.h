#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/backend.h"
#include "runtime/model.h"
#include "runtime/probe.h"
#include "runtime/seeds.h"

namespace frit::runtime {

// The arena, and whatever else calls keep between them.
class Context {
 public:
  Context(std::shared_ptr<const Model> model, const frit_options &options);

  // The context takes an arena of its own unless the one that is `lent` will do.
  void run(const frit_call *call, std::span<std::byte> lent = {});
  void run(const MultiTensorCall &list);
  void wait();
  const volatile int32_t *fault_word() const { return executor_->fault_word(); }

  // As the ProbeTable describes them.
  void bind(const frit_call *call);
  bool describe(uint32_t launch, LaunchView &view);
  void run(std::span<const uint32_t> launches);

 private:
  const Entry &check(const frit_call *call);
  void place(const Sequence &sequence, const Values &values, const frit_call &call,
             std::span<std::byte> lent = {});
  void grow_arena(size_t bytes);

  // The executor waits for its jobs when it is destroyed, so it comes after what they use.
  std::shared_ptr<const Model> model_;
  Block arena_;
  size_t arena_bytes_ = 0;
  Entropy entropy_;
  std::unique_ptr<Executor> executor_;
  std::vector<Values> values_;  // for each entry, as of its last call
  std::map<const Specialization *, Values> specialized_values_;
  std::vector<void *> pointers_;
  uint32_t bound_entry_ = 0;
  std::vector<int64_t> described_dimensions_;
  // Executors know a job again by where its commands lie, so these stay where they are.
  std::map<std::pair<uint32_t, std::vector<uint32_t>>, std::vector<Command>> selections_;
  std::atomic<bool> busy_ = false;
};

}  // namespace frit::runtime
