#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

// An ONNX file as plain data, so that one source file alone needs protobuf.

namespace frit::onnx {

// Stands for what Frit cannot hold. That is an error only if the model goes on to use it.
struct Unsupported {
  std::string reason;
};

using Attribute = std::variant<Unsupported, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, Tensor>;

struct Node {
  std::string name;
  std::string op;  // with its domain, unless that is the standard one
  // An empty name leaves an optional input or output out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

struct Input {
  std::string name;
  ElementType type = ElementType::f32;
  std::vector<std::variant<int64_t, std::string>> extents;  // each a number or a dimension's name
};

struct File {
  int64_t opset = 0;
  std::vector<Input> inputs;  // but for those that an initializer gives
  std::vector<std::string> outputs;
  std::map<std::string, std::variant<Unsupported, Tensor>> initializers;
  std::vector<Node> nodes;
};

File read_file(const std::filesystem::path &path);

// The type that ONNX gives this number. Throws, with its name, if Frit does not have it.
ElementType element_type_of(int64_t code);

}  // namespace frit::onnx
