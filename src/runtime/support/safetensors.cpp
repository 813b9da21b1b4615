#include "runtime/support/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/support/failure.h"
#include "runtime/support/json_document.h"

namespace frit::runtime {
namespace {

using Json = nlohmann::json;

// Enough for 100,000 tensors. Parsed, it may take forty times as much.
constexpr uint64_t largest_header = 16'000'000;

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
  int64_t bytes = tensor.type->bytes;
  for (const int64_t extent : tensor.extents) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      return false;
    }
  }
  return static_cast<size_t>(bytes) == tensor.bytes.size();
}

// `subject` starts a sentence about the tensor.
StoredTensor locate(const Json &item, std::span<const std::byte> data, const std::string &subject) {
  const auto type = item.find("dtype");
  const auto extents = counts_at(item, "shape");
  const auto offsets = counts_at(item, "data_offsets");
  if (type == item.end() || !type->is_string() || !extents || !offsets || offsets->size() != 2) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " has no valid dtype, shape and data_offsets");
  }
  const size_t begin = offsets->front();
  const size_t end = offsets->back();
  if (begin > end || end > data.size()) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " lies at bytes ", begin, "..", end, " of only ",
           data.size(), "; the file may be truncated");
  }
  StoredTensor tensor{.type_name = type->get<std::string>(),
                      .extents = *extents,
                      .bytes = data.subspan(begin, end - begin)};
  tensor.type = find_type(&Type::safetensors_name, tensor.type_name);
  if (tensor.type != nullptr && !fills_its_bytes(tensor)) {
    refuse(FRIT_INVALID_WEIGHTS, subject, " has ", tensor.bytes.size(), " bytes, which is not ",
           tensor.type->name, tensor.extents);
  }
  return tensor;
}

}  // namespace

std::map<std::string, StoredTensor> index_safetensors(std::span<const std::byte> file,
                                                      const std::string &source) {
  const std::string broken = source + " is not a valid safetensors file: ";
  uint64_t header_bytes = 0;
  if (file.size() < sizeof header_bytes) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "it has only ", file.size(), " bytes");
  }
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  file = file.subspan(sizeof header_bytes);
  if (header_bytes > file.size()) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header claims ", header_bytes, " bytes of only ",
           file.size());
  }
  if (header_bytes > largest_header) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header has ", header_bytes,
           " bytes, which is over the limit of ", largest_header);
  }
  const auto *text = reinterpret_cast<const char *>(file.data());
  std::optional<JsonDocument> header;
  try {
    header.emplace(std::string_view(text, header_bytes));
  } catch (const Json::exception &) {
    header.reset();
  }
  if (!header || !header->root().is_object()) {
    refuse(FRIT_INVALID_WEIGHTS, broken, "its header is not a JSON object");
  }

  std::map<std::string, StoredTensor> tensors;
  for (const auto &[name, item] : header->root().get_ref<const Json::object_t &>()) {
    if (name != "__metadata__") {
      tensors[name] = locate(item, file.subspan(header_bytes), join(broken, "tensor '", name, "'"));
    }
  }
  return tensors;
}

}  // namespace frit::runtime
