#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace frit::onnx {

// Reads the `size` bytes of a tensor that lies at the "location", "offset" and "length" of `place`.
// The location must be within the folder of `model`. If it is a link, it may also lead to the
// folder that `model` really is in, or from a snapshot of Hugging Face's cache to a blob of that
// cache.
std::vector<std::byte> read_external_data(const std::filesystem::path &model,
                                          const std::map<std::string, std::string> &place,
                                          int64_t size);

}  // namespace frit::onnx
