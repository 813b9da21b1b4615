#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/model.h"

namespace frit::runtime {

// The arena, and whatever else calls keep between them.
class Context {
 public:
  Context(std::shared_ptr<const Model> model, int threads);

  void run(const frit_call *call);
  void wait();

 private:
  void grow_arena(size_t bytes);

  // The executor waits for its jobs when it is destroyed, so it comes after what they use.
  std::shared_ptr<const Model> model_;
  Block arena_;
  size_t arena_bytes_ = 0;
  std::unique_ptr<Executor> executor_;
  std::vector<Values> values_;  // for each entry, as of its last call
  std::vector<void *> pointers_;
  std::atomic<bool> busy_ = false;
};

}  // namespace frit::runtime
