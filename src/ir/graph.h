#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ir/dim.h"
#include "ir/op.h"
#include "ir/tensor.h"
#include "schema/types.h"

namespace frit {

// A node's position in its graph, which names its one result.
using Value = int;

// An integer is a Dim, and a list of integers a Shape.
using Attribute = std::variant<Dim, double, std::string, Shape, Tensor>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  Op op = Op::input;
  ElementType type = ElementType::f32;
  Shape shape;
  std::vector<Value> operands;
  Attributes attributes;
  std::string layer;  // where it came from in the source model, for messages and `frit explain`

  int rank() const { return static_cast<int>(shape.size()); }

  // Each throws if the attribute is missing or of another kind.
  const Dim &dim(const std::string &key) const;
  const Shape &dims(const std::string &key) const;
  int64_t integer(const std::string &key) const;
  std::vector<int64_t> integers(const std::string &key) const;
  double real(const std::string &key) const;
  const std::string &text(const std::string &key) const;
  const Tensor &tensor(const std::string &key) const;

  // Visits the atoms of its shape and attributes.
  void for_each_atom(const std::function<void(const Atom &)> &visit) const;
};

// Of a dense tensor. Elements of under 8 bits share their bytes.
Dim bytes_in(ElementType type, const Shape &shape);

Shape shape_of(const Tensor &tensor);
// "f32[batch, 384]"
std::string signature_of(ElementType type, const Shape &shape);
std::string signature_of(const Node &node);

struct NamedValue {
  std::string name;
  Value value = 0;
};

// Nodes in an order where operands come first. Adding a node invalidates references to others.
class Graph {
 public:
  std::vector<NamedValue> outputs;
  // What each state holds after the call.
  std::vector<NamedValue> updates;

  // Adds a node whose type and shape are given, and throws if its op's rule disagrees.
  Value add(Node node);
  // Adds a node whose type and shape follow from its operands: any but a source, a reindex, an
  // iota or a cast.
  Value add(Op op, std::vector<Value> operands, Attributes attributes = {}, std::string layer = {});

  const Node &operator[](Value value) const { return nodes_.at(value); }
  Value size() const { return static_cast<Value>(nodes_.size()); }

  std::vector<Value> nodes_of(Op op) const;
  // For each node, the nodes that read it, once an operand. Outputs and updates are not counted.
  std::vector<std::vector<Value>> users() const;
  // The values of the outputs, then those of the updates.
  std::vector<Value> results() const;
  // Every symbol in a shape or an attribute.
  std::map<std::string, Range> symbols() const;

 private:
  std::vector<Node> nodes_;
};

struct Entry {
  std::string name;
  Graph graph;
};

// What a model's author asks of the planner, for the layers of these names.
struct Directive {
  enum class Kind : uint8_t {
    schedule,       // on `target`, their kernels take the schedule that a plugin calls `name`
    boundary,       // their results go through memory
    fuse,           // they share a kernel if that is legal, whatever it costs; else it is an error
    require_fused,  // it is an error unless they share a kernel
    require_kernels,  // it is an error if a call launches more than `most` kernels
  };

  Kind kind = Kind::boundary;
  std::vector<std::string> layers;
  Attributes attributes;  // those named above, and `at`, the line that asked, for messages
};

// Entries share weights and states by name. `weights` may be empty: compiling needs none.
struct Model {
  std::vector<Entry> entries;
  std::map<std::string, Tensor> weights;
  std::vector<Directive> directives;
};

}  // namespace frit
