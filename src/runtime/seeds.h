#pragma once

#include <cstdint>
#include <span>

#include "runtime/model.h"

// A model that draws random numbers makes each op's seed from a count, which it then advances. It
// has two counts, as states. ".seeds_drawn" is 0, and unused, until the caller gives a seed.
// Until then it takes ".entropy", which lies in the context, so that no copy of a state repeats it.

namespace frit::runtime {

void write_seed(const Model &model, void *state, uint64_t seed, void *stream);

class Entropy {
 public:
  explicit Entropy(const Model &model);

  // Turns a call's pointers to ".entropy" from the state to this.
  void stand_in(void *state, std::span<void *> pointers);

 private:
  void draw();

  const Model &model_;
  Block count_;
  uint32_t forks_ = 0;
};

}  // namespace frit::runtime
