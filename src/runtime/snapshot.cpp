#include <cstring>
#include <functional>
#include <string_view>

#include "runtime/model.h"

namespace frit::runtime {
namespace {

// The parts follow it, with no gaps.
struct Heading {
  uint64_t program_digest = 0;
  uint64_t has_state = 0;
};

// Each architecture's program lays the weights out in its own way.
uint64_t digest_of(const frit_image_variant &variant) {
  return std::hash<std::string_view>()(variant.program);
}

}  // namespace

Model::Model(std::span<const std::byte> snapshot, int device) : Model(device) {
  const Memory &memory = device_->memory();
  Heading heading;
  if (snapshot.size() >= sizeof heading) {
    std::memcpy(&heading, snapshot.data(), sizeof heading);
  }
  if (heading.program_digest != digest_of(variant_)) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "the model's weights were prepared for another architecture ",
           "than this machine's ", variant_.architecture, "; load its artifact here");
  }
  std::vector<size_t> kept;
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (program_.weights[index].kept) {
      kept.push_back(index);
    }
  }
  kept_weights_ = memory.allocate(room_for(kept));
  lay_out(kept, kept_weights_.get());
  if (heading.has_state != 0) {
    given_state_ = memory.allocate(program_.state_bytes);
  }
  if (snapshot.size() != snapshot_bytes()) {
    refuse(FRIT_INVALID_WEIGHTS, "the saved model is damaged");
  }
  const std::byte *next = snapshot.data() + sizeof heading;
  for (const std::span<std::byte> part : loaded_parts()) {
    memory.upload(part.data(), next, part.size());
    next += part.size();
  }
}

std::vector<std::span<std::byte>> Model::loaded_parts() const {
  std::vector<std::span<std::byte>> parts = {{prepared_.get(), program_.prepared_bytes}};
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (program_.weights[index].kept) {
      parts.emplace_back(weights_[index], program_.weights[index].bytes());
    }
  }
  if (given_state_) {
    parts.emplace_back(given_state_.get(), program_.state_bytes);
  }
  return parts;
}

size_t Model::snapshot_bytes() const {
  size_t bytes = sizeof(Heading);
  for (const std::span<std::byte> part : loaded_parts()) {
    bytes += part.size();
  }
  return bytes;
}

void Model::save(std::byte *snapshot) const {
  const Heading heading{digest_of(variant_), given_state_ ? 1U : 0U};
  std::memcpy(snapshot, &heading, sizeof heading);
  snapshot += sizeof heading;
  for (const std::span<std::byte> part : loaded_parts()) {
    device_->memory().download(snapshot, part.data(), part.size());
    snapshot += part.size();
  }
}

}  // namespace frit::runtime
