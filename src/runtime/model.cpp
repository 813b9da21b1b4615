#include "runtime/model.h"

#include <cstdint>
#include <string>

#include "runtime/support/failure.h"
#include "runtime/support/safetensors.h"

namespace frit::runtime {
namespace {

bool is_aligned(const void *data, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

void check_weight(const Weight &weight, const StoredTensor &stored, const std::string &source) {
  if (stored.type != weight.type || stored.extents != weight.extents) {
    const std::string_view type = stored.type != nullptr ? stored.type->name : stored.type_name;
    refuse(FRIT_INVALID_WEIGHTS, "weight '", weight.name, "' must be ", weight.type->name,
           weight.extents, ", but in ", source, " it is ", type, stored.extents);
  }
}

std::span<const std::byte> checked_bytes(const Weight &weight, const frit_tensor &tensor) {
  StoredTensor given{.type_name = "an unknown type", .type = find_type(&Type::code, tensor.type)};
  if (tensor.shape != nullptr && tensor.rank > 0) {
    given.extents.assign(tensor.shape, tensor.shape + tensor.rank);
  }
  check_weight(weight, given, "the tensors given");
  uint64_t bytes = weight.type->bytes;
  for (const int64_t extent : weight.extents) {
    bytes *= extent;
  }
  if (bytes > (tensor.data == nullptr ? 0 : tensor.capacity)) {
    refuse(FRIT_INVALID_WEIGHTS, "weight '", weight.name, "' needs ", bytes, " bytes of data");
  }
  return {static_cast<const std::byte *>(tensor.data), bytes};
}

}  // namespace

Model::Model(int device)
    : program_(read_program(choose_variant(device))),
      device_(open_device(program_, device)),
      weights_(program_.weights.size()) {}

Model::Model(const frit_weights &source) : Model(source.device) {
  load(find_weights(source), static_cast<int>(source.threads));
}

Model::Model(const frit_weight_tensors &source) : Model(source.device) {
  source_is_on_device_ = source.on_device != 0;
  source_is_borrowed_ = source.borrowed != 0;
  load(find_weights(source), source.threads);
}

void Model::load(const std::vector<Bytes> &stored, int threads) {
  const Memory &memory = device_->memory();
  kept_weights_ = place_weights(stored, true);
  constants_ = memory.allocate(program_.constant_bytes);
  memory.upload(constants_.get(), program_.constants, program_.constant_bytes);
  prepared_ = memory.allocate(program_.prepared_bytes);
  prepare(stored, threads);
  if (!memory.is_host()) {
    file_.reset();
  }
}

std::vector<Model::Bytes> Model::find_weights(const frit_weights &source) {
  if (source.path != nullptr && source.data != nullptr) {
    refuse(FRIT_INVALID_ARGUMENT, "the weights have both a path and data; give one");
  }
  if (source.path == nullptr && source.data == nullptr) {
    if (!program_.weights.empty()) {
      refuse(FRIT_INVALID_WEIGHTS, "no weights were given, and the model needs ",
             program_.weights.size(), ", starting with '", program_.weights.front().name, "'");
    }
    return {};
  }
  if (source.path != nullptr) {
    file_ = std::make_unique<MappedFile>(source.path);
  }
  const std::string name = file_ ? source.path : "the data given";
  const auto tensors = index_safetensors(
      file_ ? file_->bytes() : Bytes(static_cast<const std::byte *>(source.data), source.bytes),
      name);

  std::vector<Bytes> stored;
  for (const Weight &weight : program_.weights) {
    const auto found = tensors.find(weight.name);
    if (found == tensors.end()) {
      refuse(FRIT_INVALID_WEIGHTS, "weight '", weight.name, "' (", weight.type->name,
             weight.extents, ") is missing from ", name);
    }
    check_weight(weight, found->second, name);
    stored.push_back(found->second.bytes);
  }
  return stored;
}

std::vector<Model::Bytes> Model::find_weights(const frit_weight_tensors &source) const {
  if (source.count != program_.weights.size() || (source.count > 0 && source.tensors == nullptr)) {
    refuse(FRIT_INVALID_WEIGHTS, "the model has ", program_.weights.size(), " weights, but ",
           source.tensors == nullptr ? 0 : source.count, " tensors were given");
  }
  std::vector<Bytes> stored;
  stored.reserve(source.count);
  for (size_t index = 0; index < source.count; ++index) {
    stored.push_back(checked_bytes(program_.weights[index], source.tensors[index]));
  }
  return stored;
}

Block Model::place_weights(const std::vector<Bytes> &stored, bool kept) {
  const Memory &memory = device_->memory();
  const bool source_serves = (memory.is_host() || source_is_on_device_) &&
                             (file_ != nullptr || source_is_borrowed_ || !kept);
  std::vector<size_t> copied;
  size_t bytes = 0;
  for (size_t index = 0; index < stored.size(); ++index) {
    const Weight &weight = program_.weights[index];
    if (weight.kept != kept) {
      continue;
    }
    const size_t alignment = memory.is_host() ? weight.type->bytes : block_alignment;
    if (source_serves && is_aligned(stored[index].data(), alignment)) {
      weights_[index] = stored[index].data();
    } else {
      copied.push_back(index);
      bytes += round_up(stored[index].size(), block_alignment);
    }
  }

  Block block = memory.allocate(bytes);
  std::byte *next = block.get();
  for (const size_t index : copied) {
    if (source_is_on_device_) {
      memory.copy(next, stored[index].data(), stored[index].size(), nullptr);
    } else {
      memory.upload(next, stored[index].data(), stored[index].size());
    }
    weights_[index] = next;
    next += round_up(stored[index].size(), block_alignment);
    if (file_) {
      MappedFile::evict(stored[index]);
    }
  }
  memory.synchronize(nullptr);
  return block;
}

void Model::prepare(const std::vector<Bytes> &stored, int threads) {
  const Sequence &sequence = program_.prepare;
  Values values;
  evaluate(sequence, {}, values);
  const Block other_weights = place_weights(stored, false);
  const Block arena = device_->memory().allocate(values[sequence.arena_bytes]);
  std::vector<void *> pointers;
  resolve(sequence, values, {}, arena.get(), pointers);

  // The file's pages go as each launch is done with them, so the weights are never in memory twice.
  const auto executor = device_->create_executor(threads);
  executor->expect_writes({prepared_.get(), program_.prepared_bytes});
  for (const Launch &launch : sequence.launches) {
    executor->run({{&launch, 1}, values, pointers, /*runs_once=*/true}, nullptr);
    for (const Argument &argument :
         std::span(sequence.arguments).subspan(launch.first_argument, launch.argument_count)) {
      if (file_ && argument.space == Space::weight) {
        MappedFile::evict(stored[argument.index]);
      }
    }
  }
  executor->wait();
}

const void *Model::base_of(const Argument &argument, const frit_call &call,
                           std::byte *arena) const {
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
    case Space::arena:
      break;
  }
  return arena;
}

void Model::resolve(const Sequence &sequence, const Values &values, const frit_call &call,
                    std::byte *arena, std::vector<void *> &pointers) const {
  pointers.clear();
  for (const Argument &argument : sequence.arguments) {
    // A kernel may read, and discard, elements of an empty buffer. The arena has room for that.
    if (values[argument.elements] == 0) {
      pointers.push_back(arena);
    } else {
      auto *base = static_cast<std::byte *>(const_cast<void *>(base_of(argument, call, arena)));
      pointers.push_back(base + values[argument.offset]);
    }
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
  memory.fill(state, 0, program_.state_bytes, stream);
  for (const InitialState &initial : program_.initial_states) {
    memory.copy(static_cast<std::byte *>(state) + initial.offset, weights_[initial.weight],
                initial.bytes, stream);
  }
}

}  // namespace frit::runtime
