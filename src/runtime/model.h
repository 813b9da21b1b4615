#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "frit/runtime.h"
#include "runtime/device.h"
#include "runtime/program.h"
#include "runtime/support/mapped_file.h"

namespace frit::runtime {

// A program with its weights checked, placed on the device and prepared.
class Model {
 public:
  explicit Model(const frit_weights &source);
  explicit Model(const frit_weight_tensors &source);

  const Program &program() const { return program_; }
  const Device &device() const { return *device_; }

  // Sets a pointer for each of the sequence's arguments.
  void resolve(const Sequence &sequence, const Values &values, const frit_call &call,
               std::byte *arena, std::vector<void *> &pointers) const;

  void check_state(const void *state) const;
  void reset_state(void *state, void *stream) const;

 private:
  using Bytes = std::span<const std::byte>;

  explicit Model(int device);

  std::vector<Bytes> find_weights(const frit_weights &source);
  std::vector<Bytes> find_weights(const frit_weight_tensors &source) const;
  void load(const std::vector<Bytes> &stored, int threads);
  // Copies to one block the weights whose `kept` is as given, but for those usable where they are.
  Block place_weights(const std::vector<Bytes> &stored, bool kept);
  void prepare(const std::vector<Bytes> &stored, int threads);
  const void *base_of(const Argument &argument, const frit_call &call, std::byte *arena) const;

  Program program_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<MappedFile> file_;
  bool source_is_on_device_ = false;
  bool source_is_borrowed_ = false;
  Block kept_weights_;
  Block constants_;
  Block prepared_;
  // On the device. After loading, only those of kept weights are valid.
  std::vector<const std::byte *> weights_;
};

}  // namespace frit::runtime
