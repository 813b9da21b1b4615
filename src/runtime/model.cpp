#include "runtime/model.h"

#include <algorithm>
#include <cstdint>

#include "runtime/own_folder.h"
#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

bool is_aligned(const void *data, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

}  // namespace

Model::Model(int device) : Model(choose_variant(device), device) {}

Model::Model(const frit_image_variant &variant, int device)
    : variant_(variant),
      program_(read_program(variant)),
      device_(open_device(program_, device)),
      constants_(device_->memory().allocate(program_.constant_bytes)),
      prepared_(device_->memory().allocate(program_.prepared_bytes)),
      weights_(program_.weights.size()) {
  device_->memory().upload(constants_.get(), program_.constants, program_.constant_bytes);
}

Model::Model(const frit_weights &source) : Model(source.device) {
  const GivenWeights given(program_, device_->memory(), source);
  check_own_folder(source.path, variant_, program_);
  load(given, false, static_cast<int>(source.threads));
}

Model::Model(const frit_weight_tensors &source) : Model(source.device) {
  load(GivenWeights(program_, device_->memory(), source), source.borrowed != 0, source.threads);
}

void Model::load(const GivenWeights &given, bool is_borrowed, int threads) {
  std::vector<size_t> copied;
  for (size_t index = 0; index < weights_.size(); ++index) {
    const bool is_kept = program_.weights[index].kept;
    weights_[index] = is_kept && !is_borrowed ? nullptr : given.in_place(index);
    if (is_kept && weights_[index] == nullptr) {
      copied.push_back(index);
    }
  }
  kept_weights_ = device_->memory().allocate(room_for(copied));
  lay_out(copied, kept_weights_.get());
  for (const size_t index : copied) {
    given.copy(index, weights_[index]);
  }
  prepare(given, threads);
  given_state_ = given.optional_states();
  device_->memory().synchronize(nullptr);
  given.check_unchanged();
}

size_t Model::room_for(const std::vector<size_t> &weights) const {
  size_t bytes = 0;
  for (const size_t index : weights) {
    bytes += round_up(program_.weights[index].bytes(), block_alignment);
  }
  return bytes;
}

void Model::lay_out(const std::vector<size_t> &weights, std::byte *block) {
  for (const size_t index : weights) {
    weights_[index] = block;
    block += round_up(program_.weights[index].bytes(), block_alignment);
  }
}

// Weights that only `prepare` reads pass through one block, a launch's at a time, so the weights
// are never in memory twice.
void Model::prepare(const GivenWeights &given, int threads) {
  const Sequence &sequence = program_.prepare;
  std::vector<std::vector<size_t>> passing;
  size_t room = 0;
  for (const Command &command : sequence.commands) {
    std::vector<size_t> &own = passing.emplace_back();
    for (const Argument &argument : sequence.arguments_of(command)) {
      if (argument.space == Space::weight && weights_[argument.index] == nullptr &&
          std::ranges::count(own, argument.index) == 0) {
        own.push_back(argument.index);
      }
    }
    room = std::max(room, room_for(own));
  }

  Values values;
  evaluate(sequence, {}, values);
  const Block passage = device_->memory().allocate(room);
  const Block arena = device_->memory().allocate(values[sequence.arena_bytes]);
  std::vector<void *> pointers(sequence.arguments.size());
  const auto executor = device_->create_executor({.threads = threads});
  executor->expect_writes({prepared_.get(), program_.prepared_bytes});
  for (size_t position = 0; position < sequence.commands.size(); ++position) {
    const Command &command = sequence.commands[position];
    if (!passing[position].empty()) {
      executor->wait();
    }
    lay_out(passing[position], passage.get());
    for (const size_t index : passing[position]) {
      given.copy(index, weights_[index]);
    }
    const Job job{.commands = {&command, 1},
                  .values = values,
                  .pointers = pointers,
                  .prepares_weights = true};
    std::ranges::transform(
        sequence.arguments_of(command), job.pointers_of(command).begin(),
        [&](const Argument &argument) { return address_of(argument, values, {}, {arena.get()}); });
    executor->run(job, nullptr);
  }
  executor->wait();
}

inline const void *Model::base_of(const Argument &argument, const frit_call &call,
                                  const CallMemory &memory) const {
  switch (argument.space) {
    case Space::input:
      return call.inputs[argument.index].data;
    case Space::output:
      return call.outputs[argument.index].data;
    case Space::state:
      return call.state;
    case Space::weight:
      return weights_[argument.index];
    case Space::constant:
      return constants_.get();
    case Space::prepared:
      return prepared_.get();
    case Space::variable:
      return memory.variables[argument.index];
    case Space::arena:
      break;
  }
  return memory.arena;
}

inline void *Model::address_of(const Argument &argument, const Values &values,
                               const frit_call &call, const CallMemory &memory) const {
  // A kernel may read, and discard, elements of an empty buffer. The arena has room for that.
  if (values[argument.elements] == 0) {
    return memory.arena;
  }
  auto *base = static_cast<std::byte *>(const_cast<void *>(base_of(argument, call, memory)));
  return base + values[argument.offset];
}

void Model::resolve(const Sequence &sequence, const Values &values, const frit_call &call,
                    const CallMemory &memory, std::vector<void *> &pointers) const {
  pointers.clear();
  for (const Argument &argument : sequence.arguments) {
    pointers.push_back(address_of(argument, values, call, memory));
  }
}

void Model::check_state(const void *state) const {
  if (program_.state_bytes == 0) {
    return;
  }
  if (state == nullptr) {
    refuse(FRIT_INVALID_ARGUMENT, "the state is null, and the model needs ", program_.state_bytes,
           " bytes of it; allocate them and call `reset_state`");
  }
  if (!is_aligned(state, device_->state_alignment())) {
    refuse(FRIT_INVALID_ARGUMENT, "the state must be aligned to ", device_->state_alignment(),
           " bytes");
  }
}

void Model::reset_state(void *state, void *stream) const {
  check_state(state);
  const Memory &memory = device_->memory();
  if (given_state_) {
    memory.copy(state, given_state_.get(), program_.state_bytes, stream);
  } else {
    memory.fill(state, 0, program_.state_bytes, stream);
  }
  for (const InitialState &initial : program_.initial_states) {
    memory.copy(static_cast<std::byte *>(state) + initial.offset, weights_[initial.weight],
                initial.bytes, stream);
  }
}

}  // namespace frit::runtime
