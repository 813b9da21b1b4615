#include "host/safetensors_header.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/support/memory.h"

namespace frit::host {

std::string safetensors_header(std::vector<SafetensorsEntry> &entries) {
  using Json = nlohmann::json;
  // The format allows no gaps. In this order, each tensor is as well aligned as its size allows.
  std::ranges::sort(entries, std::greater(), [](const SafetensorsEntry &entry) {
    return std::pair(std::gcd(entry.bytes, runtime::block_alignment), std::string_view(entry.name));
  });
  Json index = Json::object();
  uint64_t offset = 0;
  for (const auto &[name, type, shape, bytes] : entries) {
    index[name] = {{"dtype", info_of(type).safetensors_name},
                   {"shape", shape},
                   {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string text = index.dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t length =
      runtime::round_up(sizeof length + text.size(), runtime::block_alignment) - sizeof length;
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + text;
}

}  // namespace frit::host
