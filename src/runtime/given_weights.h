#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "frit/runtime.h"
#include "runtime/program.h"
#include "runtime/support/checkpoint.h"
#include "runtime/support/memory.h"

namespace frit::runtime {

// What a caller gave to `load`, matched with a program. Every tensor that has a name of the source
// model's is used, or is seen to equal what will be used in its place, or is refused.
class GivenWeights {
 public:
  GivenWeights(const Program &program, const Memory &memory, const frit_weights &source);
  GivenWeights(const Program &program, const Memory &memory, const frit_weight_tensors &source);

  // Where kernels can read a weight as the caller has it, or null.
  std::byte *in_place(size_t weight) const;
  // `to` is in the device's memory. A copy from there may still be on the null stream.
  void copy(size_t weight, std::byte *to) const;
  // A whole state with those of them that were given, and else zeros. Null if it is all zeros.
  Block optional_states() const;
  void check_unchanged() const { checkpoint_.check_unchanged(); }

 private:
  using Visit = std::function<void(size_t offset, std::span<const std::byte> part)>;

  void match(const std::string &source);
  const StoredTensor *find(const Weight &weight) const;
  void check_constant(const Weight &constant, const std::byte *value) const;
  void for_each_part(const Weight &weight, const StoredTensor &stored, const Visit &visit) const;
  void copy(const Weight &weight, const StoredTensor &stored, std::byte *to) const;

  const Program &program_;
  const Memory &memory_;
  bool is_on_device_ = false;
  Checkpoint checkpoint_;
  std::vector<const StoredTensor *> weights_;
  mutable std::vector<std::byte> part_;
};

}  // namespace frit::runtime
