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
#include "runtime/workspace.h"

namespace frit::runtime {

// The arena, and whatever else calls keep between them.
class Context {
 public:
  Context(std::shared_ptr<const Model> model, const frit_options &options);

  // The context takes an arena of its own unless the one that is `lent` will do.
  void run(const frit_call *call, std::span<std::byte> lent = {},
           const volatile int32_t *stop = nullptr);
  void run(const MultiTensorCall &list);
  void wait();
  const volatile int32_t *fault_word() const { return workspace_.executor().fault_word(); }

  // As the ProbeTable describes them.
  void bind(const frit_call *call);
  bool describe(uint32_t launch, LaunchView &view);
  void run(std::span<const uint32_t> launches);

 private:
  // A sequence of the call that was bound, as it last ran.
  struct Bound {
    const Sequence *sequence = nullptr;
    Values values;  // none if it did not run
    std::vector<void *> pointers;
  };

  const Entry &check(const frit_call *call);
  void run(const Entry &entry, const frit_call &call, std::span<std::byte> lent,
           const volatile int32_t *stop);
  // Of an entry or a specialisation: all that comes before its last sequence.
  template <typename Body>
  void lead_up(const Entry &entry, const Body &body, const frit_call &call, Values &values,
               std::span<std::byte> lent, const volatile int32_t *stop,
               bool shares_variables = true);
  // The bound sequence that has this launch, which becomes a position in that. Null past the last.
  Bound *sequence_with(uint32_t &launch);

  std::shared_ptr<const Model> model_;
  Workspace workspace_;
  std::vector<Values> values_;  // for each entry, as of its last call
  std::map<const Specialization *, Values> specialized_values_;
  std::vector<Values> flow_values_;
  std::vector<Bound> bound_;
  std::vector<int64_t> described_dimensions_;
  // Executors know a job again by where its commands lie, so these stay where they are.
  std::map<std::pair<const Sequence *, std::vector<uint32_t>>, std::vector<Command>> selections_;
  std::atomic<bool> busy_ = false;
};

}  // namespace frit::runtime
