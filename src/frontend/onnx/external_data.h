#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace frit::onnx {

// Reads the `size` bytes of a tensor that lies at the "location", "offset" and "length" of `place`.
// The location must be within the folder of `model`; or, where both are links, as in a download
// cache, within the folder that `model` really is in.
std::vector<std::byte> read_external_data(const std::filesystem::path &model,
                                          const std::map<std::string, std::string> &place,
                                          int64_t size);

}  // namespace frit::onnx
