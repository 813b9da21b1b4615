#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/dim.h"

// What a worker does with its plugins, besides compile kernels. src/driver/plugins.cpp asks.

namespace frit {

struct SourceRequest {
  std::filesystem::path onnx;  // or empty, for the generator that was loaded
  std::map<std::string, Range> dims;
  bool with_weights = true;
};

// Writes the model as a .frit file, with its weights in the .safetensors file beside.
void describe_model(const SourceRequest &request, const std::filesystem::path &text);

// Reads a .frit file of one layer, and its operands from beside it, and writes the "result".
void evaluate_layer_file(const std::filesystem::path &text, const std::filesystem::path &result);

}  // namespace frit
