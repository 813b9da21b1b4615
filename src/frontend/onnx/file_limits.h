#pragma once

#include <filesystem>

namespace frit::onnx {

// Throws if a file has too many nodes, or other parts. Two bytes of a file can become hundreds once
// parsed, so this counts them first and keeps none. It leaves a damaged file to the parser.
void check_file_limits(const std::filesystem::path &path);

}  // namespace frit::onnx
