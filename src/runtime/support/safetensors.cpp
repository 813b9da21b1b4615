#include "runtime/support/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/support/failure.h"
#include "runtime/support/json_document.h"

namespace frit::runtime {
namespace {

using Json = nlohmann::json;

std::optional<std::vector<int64_t>> counts_at(const Json &item, const char *key) {
  const auto list = item.find(key);
  if (list == item.end() || !list->is_array()) {
    return std::nullopt;
  }
  std::vector<int64_t> counts;
  for (const Json &count : *list) {
    if (!count.is_number_integer() || count.get<int64_t>() < 0) {
      return std::nullopt;
    }
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

bool fills_its_bytes(const StoredTensor &tensor) {
  int64_t bytes = bytes_of(*tensor.type);
  for (const int64_t extent : tensor.extents) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      return false;
    }
  }
  return static_cast<uint64_t>(bytes) == tensor.bytes;
}

// `subject` starts a sentence about the tensor, and `start` is where the header ends.
StoredTensor locate(const Json &item, const ByteSource &source, uint64_t start,
                    const std::string &subject) {
  const auto type = item.find("dtype");
  const auto extents = counts_at(item, "shape");
  const auto offsets = counts_at(item, "data_offsets");
  if (type == item.end() || !type->is_string() || !extents || !offsets || offsets->size() != 2) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " has no valid dtype, shape and data_offsets");
  }
  const size_t begin = offsets->front();
  const size_t end = offsets->back();
  if (begin > end || end > source.size() - start) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " lies at bytes ", begin, "..", end, " of only ",
           source.size() - start, "; the file may be truncated");
  }
  StoredTensor tensor{.type_name = type->get<std::string>(),
                      .extents = *extents,
                      .source = &source,
                      .offset = start + begin,
                      .bytes = end - begin};
  tensor.type = type_with(&TypeInfo::safetensors_name, tensor.type_name);
  if (tensor.type && !fills_its_bytes(tensor)) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " has ", tensor.bytes, " bytes, which is not ",
           name_of(*tensor.type), tensor.extents);
  }
  return tensor;
}

// The bits of an f32. No step has a subnormal operand, which a processor may be set to flush.
uint32_t widen_f16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7FFF;
  uint32_t wide = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
  if (magnitude < 0x400) {
    wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return (bits & 0x8000) << 16 | wide;
}

}  // namespace

bool StoredTensor::converts_to(ElementType wanted) const {
  return type == wanted || (type && is_half(*type) && wanted == ElementType::f32);
}

void StoredTensor::read(ElementType wanted, uint64_t first, size_t count, std::byte *to) const {
  source->read(offset + first * bytes_of(*type), to, count * bytes_of(*type));
  if (type == wanted) {
    return;
  }
  // From the last element back, each lands only on those that are done.
  const bool is_f16 = type == ElementType::f16;
  for (size_t index = count; index-- > 0;) {
    uint16_t narrow = 0;
    std::memcpy(&narrow, to + index * sizeof narrow, sizeof narrow);
    const uint32_t wide = is_f16 ? widen_f16(narrow) : uint32_t{narrow} << 16;
    std::memcpy(to + index * sizeof wide, &wide, sizeof wide);
  }
}

std::map<std::string, StoredTensor> index_safetensors(const ByteSource &source) {
  const std::string broken = source.name() + " is not a valid safetensors file: ";
  uint64_t header_bytes = 0;
  if (source.size() < sizeof header_bytes) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "it has only ", source.size(), " bytes");
  }
  source.read(0, &header_bytes, sizeof header_bytes);
  if (const uint64_t rest = source.size() - sizeof header_bytes; header_bytes > rest) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header claims ", header_bytes, " bytes of only ",
           rest);
  }
  if (header_bytes > largest_header) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header has ", header_bytes,
           " bytes, which is over the limit of ", largest_header);
  }
  std::optional<JsonDocument> header;
  try {
    header.emplace(source.text(sizeof header_bytes, header_bytes));
  } catch (const Json::exception &) {
    header.reset();
  }
  if (!header || !header->root().is_object()) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header is not a JSON object");
  }

  std::map<std::string, StoredTensor> tensors;
  for (const auto &[name, item] : header->root().get_ref<const Json::object_t &>()) {
    if (name != "__metadata__") {
      tensors[name] = locate(item, source, sizeof header_bytes + header_bytes,
                             join(broken, "tensor '", name, "'"));
    }
  }
  return tensors;
}

}  // namespace frit::runtime
