#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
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

// In a function, stands for the attribute of this name that its caller has.
struct Reference {
  std::string name;
};

struct Body;
using Subgraph = std::shared_ptr<const Body>;

using Attribute =
    std::variant<Unsupported, int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, Tensor, std::vector<std::string>, Subgraph, Reference>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  std::string name;
  std::string op;  // with its domain, unless that is the standard one
  // An empty name leaves an optional input or output out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

// Integers of 4 bits, two to a byte with the first in the low bits.
struct Nibbles {
  Tensor bytes;
  std::vector<int64_t> extents;
  bool is_signed = false;
};

// The model's graph, one that a node holds, or a function's.
struct Body {
  std::vector<std::string> inputs;  // but for those that an initializer gives
  std::vector<std::string> outputs;
  std::map<std::string, std::variant<Unsupported, Tensor, Nibbles>> initializers;
  std::vector<Node> nodes;  // each after those whose outputs it reads
};

struct Function {
  int64_t opset = 0;
  std::set<std::string> parameters;  // the attributes that it takes
  Attributes defaults;
  Body body;
};

struct Input {
  std::string name;
  ElementType type = ElementType::f32;
  std::vector<std::variant<int64_t, std::string>> extents;  // each a number or a dimension's name
};

struct File {
  int64_t opset = 0;
  std::vector<Input> inputs;  // those of `graph`
  // For each output of `graph`, the name that the file gives each extent, which may be empty.
  std::vector<std::vector<std::string>> output_dims;
  Body graph;
  std::map<std::string, Function> functions;  // by the op that calls each
};

File read_file(const std::filesystem::path &path);

// ONNX's own definitions of an op in terms of others, by the first opset that each is for. Most ops
// have none.
const std::map<int64_t, Function> &standard_definitions(const std::string &op);

// The type that ONNX gives this number. Throws, with its name, if Frit does not have it.
ElementType element_type_of(int64_t code);

}  // namespace frit::onnx
