#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "frit/runtime.h"
#include "runtime/device.h"
#include "runtime/given_weights.h"
#include "runtime/program.h"

namespace frit::runtime {

// The memory that a call works in.
struct CallMemory {
  std::byte *arena = nullptr;
  std::span<std::byte *const> variables;
};

// A program with its weights checked, placed on the device and prepared.
class Model {
 public:
  explicit Model(const frit_weights &source);
  explicit Model(const frit_weight_tensors &source);
  // Of what `save` wrote.
  Model(std::span<const std::byte> snapshot, int device);

  // As the SnapshotTable describes them.
  size_t snapshot_bytes() const;
  void save(std::byte *snapshot) const;

  const Program &program() const { return program_; }
  const Device &device() const { return *device_; }

  // Sets a pointer for each of the sequence's arguments.
  void resolve(const Sequence &sequence, const Values &values, const frit_call &call,
               const CallMemory &memory, std::vector<void *> &pointers) const;

  void check_state(const void *state) const;
  void reset_state(void *state, void *stream) const;

 private:
  explicit Model(int device);
  Model(const frit_image_variant &variant, int device);

  void load(const GivenWeights &given, bool is_borrowed, int threads);
  void prepare(const GivenWeights &given, int threads);
  size_t room_for(const std::vector<size_t> &weights) const;
  // Gives each of these weights its place in the block.
  void lay_out(const std::vector<size_t> &weights, std::byte *block);
  const void *base_of(const Argument &argument, const frit_call &call,
                      const CallMemory &memory) const;
  void *address_of(const Argument &argument, const Values &values, const frit_call &call,
                   const CallMemory &memory) const;
  // All the device's memory that depends on the weights.
  std::vector<std::span<std::byte>> loaded_parts() const;

  const frit_image_variant &variant_;
  Program program_;
  std::unique_ptr<Device> device_;
  Block constants_;
  Block prepared_;
  Block kept_weights_;
  Block given_state_;  // or null, for zeros
  // On the device. After loading, only those of kept weights are valid.
  std::vector<std::byte *> weights_;
};

}  // namespace frit::runtime
