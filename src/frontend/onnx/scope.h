#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "frontend/builder.h"
#include "frontend/custom_ops.h"
#include "frontend/onnx/file.h"
#include "frontend/onnx/known_values.h"

namespace frit::onnx {

// Of graphs and calls of functions, one within another.
constexpr int max_nesting = 32;
// Of the steps of a loop that is unrolled.
constexpr int64_t max_steps = 1024;
// Of the nodes that a file's branches, loops and functions come to in all.
constexpr int64_t max_expanded_nodes = 50'000;

// What the scopes of one file share.
struct Translation {
  const File &file;
  const CustomOps &custom;
  Builder &builder;
  KnownValues known{builder.graph()};
  std::map<std::string, Tensor> weights;
  int64_t expanded_nodes = 0;
  int64_t abandoned_nodes = 0;  // of loops that could not be unrolled
  // The extents that an op takes for the length of a mask, each with the sum that it should be.
  std::vector<std::pair<Dim, Dim>> mask_lengths;
  std::set<Value> nibbles;  // the bytes that stand for integers of 4 bits
};

// What each name of a body stands for, as its nodes are imported.
class Scope {
 public:
  // Of the model's graph.
  explicit Scope(Translation &translation);
  // Of a graph that a node of `outer` holds. It sees the names of `outer` too.
  Scope(Scope &outer, const Body &body);
  // Of a function that a node of `caller` calls.
  Scope(const Scope &caller, const Function &function, Attributes arguments);

  Translation &translation() const { return translation_; }
  Builder &builder() const { return translation_.builder; }
  const Body &body() const { return body_; }
  int64_t opset() const { return opset_; }
  // Sets the layers of one call of a function apart from those of another.
  const std::string &prefix() const { return prefix_; }

  void define(const std::string &name, const Array &value);
  // For an input of a function that its caller does not give.
  void leave_out(const std::string &name) { left_out_.insert(name); }
  // With the attributes that it takes from a function's caller, and without the inputs left out.
  Node resolved(Node node) const;
  // An initializer is added to the graph when it is first read.
  bool has_four_bits(const Array &value) const {
    return translation_.nibbles.contains(value.value());
  }
  Array value_of(const std::string &name);
  // The value of a Constant node: baked in if it is small, and else a weight.
  Array constant(const std::string &name, const Tensor &tensor);
  // The elements, if they are known without running the model. This bakes in a weight's.
  std::optional<Numbers> numbers_of(const Array &value);

 private:
  void check_limits();
  Array find(const std::string &name);
  Array unpacked(const std::string &name, const Nibbles &nibbles);
  Array weight(const std::string &name, const Tensor &tensor);

  Translation &translation_;
  const Body &body_;
  int64_t opset_;
  int depth_ = 0;
  Scope *outer_ = nullptr;
  std::string prefix_;
  Attributes arguments_;
  std::set<std::string> left_out_;
  std::map<std::string, Array> values_;
};

}  // namespace frit::onnx
