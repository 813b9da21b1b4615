#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/workspace.h"

namespace frit::runtime {

// One call's way through an entry's branches and loops. The host takes every turn, so on a GPU it
// waits only where it must read a size.
class FlowRun {
 public:
  // `values` gets those of each sequence, as of the last time that it ran.
  FlowRun(const Entry &entry, const ControlFlow<Sequence> &flow, const frit_call &call,
          const Memory &memory, Workspace &workspace, std::vector<Values> &values);

  // Gives the value of each symbol that was bound. `lent` is as the workspace takes it, and `stop`
  // may be null.
  std::span<const int64_t> run(std::span<std::byte> lent, const volatile int32_t *stop);

 private:
  void run(const Region &region, std::optional<int64_t> step);
  void bind(const BindDim<Expression> &command, const Values &values);
  void repeat(const While &loop);
  void start(const Collective<Expression> &collective, const Values &values);
  void wait();

  const Entry &entry_;
  const ControlFlow<Sequence> &flow_;
  const frit_call &call_;
  const Memory &memory_;
  Workspace &workspace_;
  std::vector<Values> &values_;
  std::span<std::byte> lent_;
  const volatile int32_t *stop_ = nullptr;
  std::vector<int64_t> bound_;
  Transport *transport_ = nullptr;
  size_t under_way_ = 0;     // of its collectives
  bool is_settled_ = false;  // whether the host can read all that has run
};

}  // namespace frit::runtime
