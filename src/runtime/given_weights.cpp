#include "runtime/given_weights.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

// Of a tensor on its way to a GPU, or to be compared.
constexpr size_t part_bytes = size_t{4} << 20;

void check_fit(const std::string &name, const Weight &weight, const StoredTensor &stored,
               bool may_widen) {
  if (!(may_widen ? stored.converts_to(weight.type) : stored.type == weight.type) ||
      stored.extents != weight.extents) {
    const std::string_view type = stored.type ? name_of(*stored.type) : stored.type_name;
    refuse(FRIT_INVALID_WEIGHTS, "weight '", name, "' must be ", name_of(weight.type),
           weight.extents, ", but in ", stored.source->name(), " it is ", type, stored.extents);
  }
}

}  // namespace

GivenWeights::GivenWeights(const Program &program, const Memory &memory, const frit_weights &source)
    : program_(program), memory_(memory) {
  if (source.path != nullptr && source.data != nullptr) {
    refuse(FRIT_INVALID_ARGUMENT, "the weights have both a path and data; give one");
  }
  if (source.path != nullptr) {
    checkpoint_.add_path(source.path);
  } else if (source.data != nullptr) {
    checkpoint_.add_memory({static_cast<const std::byte *>(source.data), source.bytes});
  } else if (!program.weights.empty()) {
    refuse(FRIT_INVALID_WEIGHTS, "no weights were given, and the model needs ",
           program.weights.size(), ", starting with '", program.weights.front().name, "'");
  }
  match(source.path != nullptr ? source.path : "the data given");
}

GivenWeights::GivenWeights(const Program &program, const Memory &memory,
                           const frit_weight_tensors &source)
    : program_(program),
      memory_(memory),
      is_on_device_(source.on_device != 0 && !memory.is_host()) {
  if (source.count != program.weights.size() || (source.count > 0 && source.tensors == nullptr)) {
    refuse(FRIT_INVALID_WEIGHTS, "the model has ", program.weights.size(), " weights, but ",
           source.tensors == nullptr ? 0 : source.count, " tensors were given");
  }
  for (size_t index = 0; index < source.count; ++index) {
    const frit_tensor &tensor = source.tensors[index];
    StoredTensor given{.type_name = "an unknown type",
                       .type = type_with(&TypeInfo::code, tensor.type),
                       .bytes = tensor.data == nullptr ? 0 : tensor.capacity};
    if (tensor.shape != nullptr && tensor.rank > 0) {
      given.extents.assign(tensor.shape, tensor.shape + tensor.rank);
    }
    checkpoint_.add_tensor(program.weights[index].name, given, tensor.data);
  }
  match("the tensors given");
}

void GivenWeights::match(const std::string &source) {
  for (const Weight &weight : program_.weights) {
    const StoredTensor *stored = find(weight);
    if (stored == nullptr) {
      refuse(FRIT_INVALID_WEIGHTS, "weight '", weight.name, "' (", name_of(weight.type),
             weight.extents, ") is missing from ", source);
    }
    if (const size_t bytes = weight.bytes() / bytes_of(weight.type) * bytes_of(*stored->type);
        bytes > stored->bytes) {
      refuse(FRIT_INVALID_WEIGHTS, "weight '", weight.name, "' needs ", bytes, " bytes of data");
    }
    weights_.push_back(stored);
  }
  const std::byte *value = program_.constants + program_.constant_bytes;
  for (const Weight &constant : program_.named_constants) {
    check_constant(constant, value);
    value += constant.bytes();
  }
}

// A checkpoint has a tied weight under any one of its names, or under several.
const StoredTensor *GivenWeights::find(const Weight &weight) const {
  const StoredTensor *first = nullptr;
  const std::string *first_name = nullptr;
  for (size_t turn = 0; turn <= weight.aliases.size(); ++turn) {
    const std::string &name = turn == 0 ? weight.name : weight.aliases[turn - 1];
    const auto found = checkpoint_.tensors().find(name);
    // An alias that is a weight too may stand in for this one, and may also differ from it.
    if (found == checkpoint_.tensors().end() ||
        (first != nullptr && std::ranges::count(program_.weights, name, &Weight::name) > 0)) {
      continue;
    }
    check_fit(name, weight, found->second, !is_on_device_);
    if (first == nullptr) {
      first = &found->second;
      first_name = &name;
      continue;
    }
    std::vector<std::byte> other;
    for_each_part(weight, *first, [&](size_t offset, std::span<const std::byte> part) {
      other.resize(part.size());
      const size_t width = bytes_of(weight.type);
      found->second.read(weight.type, offset / width, part.size() / width, other.data());
      if (std::memcmp(part.data(), other.data(), part.size()) != 0) {
        refuse(FRIT_INVALID_WEIGHTS, "weights '", *first_name, "' and '", name, "' differ, but ",
               "were tied when the model was compiled; compile it with the two apart");
      }
    });
  }
  return first;
}

void GivenWeights::check_constant(const Weight &constant, const std::byte *value) const {
  const StoredTensor *stored = find(constant);
  if (stored == nullptr) {
    return;
  }
  for_each_part(constant, *stored, [&](size_t offset, std::span<const std::byte> part) {
    if (std::memcmp(part.data(), value + offset, part.size()) != 0) {
      refuse(FRIT_INVALID_WEIGHTS, "'", constant.name, "' was compiled in as a constant, and in ",
             stored->source->name(), " it has another value; compile the model with that one");
    }
  });
}

void GivenWeights::for_each_part(const Weight &weight, const StoredTensor &stored,
                                 const Visit &visit) const {
  const size_t width = bytes_of(weight.type);
  for (size_t offset = 0; offset < weight.bytes(); offset += part_bytes) {
    const size_t bytes = std::min(part_bytes, weight.bytes() - offset);
    part_.resize(std::max(part_.size(), bytes));
    if (is_on_device_) {
      memory_.download(part_.data(), stored.source->memory() + offset, bytes);
    } else {
      stored.read(weight.type, offset / width, bytes / width, part_.data());
    }
    visit(offset, {part_.data(), bytes});
  }
}

std::byte *GivenWeights::in_place(size_t weight) const {
  const StoredTensor &stored = *weights_[weight];
  if (stored.source->memory() == nullptr || stored.type != program_.weights[weight].type ||
      !(memory_.is_host() || is_on_device_)) {
    return nullptr;
  }
  auto *data = const_cast<std::byte *>(stored.source->memory()) + stored.offset;
  const size_t alignment = memory_.is_host() ? bytes_of(*stored.type) : block_alignment;
  return reinterpret_cast<uintptr_t>(data) % alignment == 0 ? data : nullptr;
}

void GivenWeights::copy(size_t weight, std::byte *to) const {
  copy(program_.weights[weight], *weights_[weight], to);
}

void GivenWeights::copy(const Weight &weight, const StoredTensor &stored, std::byte *to) const {
  if (memory_.is_host()) {
    stored.read(weight.type, 0, weight.bytes() / bytes_of(weight.type), to);
  } else if (is_on_device_) {
    memory_.copy(to, stored.source->memory(), weight.bytes(), nullptr);
  } else if (stored.source->memory() != nullptr && stored.type == weight.type) {
    memory_.upload(to, stored.source->memory() + stored.offset, weight.bytes());
  } else {
    for_each_part(weight, stored, [&](size_t offset, std::span<const std::byte> part) {
      memory_.upload(to + offset, part.data(), part.size());
    });
  }
}

Block GivenWeights::optional_states() const {
  Block state;
  for (const OptionalState &optional : program_.optional_states) {
    const StoredTensor *stored = find(optional.tensor);
    if (stored == nullptr) {
      continue;
    }
    for_each_part(optional.tensor, *stored, [&](size_t offset, std::span<const std::byte> part) {
      if (std::ranges::all_of(part, [](std::byte byte) { return byte == std::byte{0}; })) {
        return;
      }
      if (!state) {
        state = memory_.allocate(program_.state_bytes);
        memory_.fill(state.get(), 0, program_.state_bytes, nullptr);
        memory_.synchronize(nullptr);
      }
      memory_.upload(state.get() + optional.offset + offset, part.data(), part.size());
    });
  }
  return state;
}

}  // namespace frit::runtime
