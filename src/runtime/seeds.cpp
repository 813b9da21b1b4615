#include "runtime/seeds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "runtime/support/forks.h"

namespace frit::runtime {
namespace {

// It is above 0 and far from overflow, and those of neighbouring seeds are far apart.
int64_t first_count(uint64_t seed) {
  return static_cast<int64_t>(std::mt19937_64(seed)() >> 2) + 1;
}

}  // namespace

void write_seed(const Model &model, void *state, uint64_t seed, void *stream) {
  model.check_state(state);
  if (const auto offset = model.program().seeds_offset) {
    // Unlike an upload, a fill takes its turn on the stream.
    std::byte *next = static_cast<std::byte *>(state) + *offset;
    for (const auto byte : std::bit_cast<std::array<unsigned char, 8>>(first_count(seed))) {
      model.device().memory().fill(next++, byte, 1, stream);
    }
  }
}

Entropy::Entropy(const Model &model) : model_(model) {
  if (model.program().entropy_offset) {
    count_ = model.device().memory().allocate(sizeof(int64_t));
    draw();
  }
}

void Entropy::draw() {
  std::random_device system;
  const int64_t count = first_count(std::uniform_int_distribution<uint64_t>()(system));
  model_.device().memory().upload(count_.get(), &count, sizeof count);
  forks_ = fork_count();
}

void Entropy::stand_in(void *state, std::span<void *> pointers) {
  if (!count_) {
    return;
  }
  if (forks_ != fork_count()) {
    draw();
  }
  void *in_state = static_cast<std::byte *>(state) + *model_.program().entropy_offset;
  std::ranges::replace(pointers, in_state, static_cast<void *>(count_.get()));
}

}  // namespace frit::runtime
