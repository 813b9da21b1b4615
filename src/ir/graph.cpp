#include "ir/graph.h"

#include <numeric>

#include "ir/error.h"
#include "ir/limits.h"
#include "ir/verify.h"

namespace frit {
namespace {

template <typename Kind>
const Kind &attribute(const Node &node, const std::string &key, std::string_view kind) {
  const auto found = node.attributes.find(key);
  if (found == node.attributes.end() || !std::holds_alternative<Kind>(found->second)) {
    fail("it needs the attribute '{}', {}", key, kind);
  }
  return std::get<Kind>(found->second);
}

void check_limits(const Graph &graph, const Node &node) {
  if (graph.size() >= limits::nodes) {
    fail("the graph is over the limit of {} nodes", limits::nodes);
  }
  if (node.shape.size() > limits::rank) {
    fail("a tensor has {} axes, which is over the limit of {}", node.shape.size(), limits::rank);
  }
}

}  // namespace

const Dim &Node::dim(const std::string &key) const {
  return attribute<Dim>(*this, key, "an integer");
}

const Shape &Node::dims(const std::string &key) const {
  return attribute<Shape>(*this, key, "a list of integers");
}

int64_t Node::integer(const std::string &key) const {
  const auto value = dim(key).constant();
  if (!value) {
    fail("its '{}' must be static, and is {}", key, dim(key).text());
  }
  return *value;
}

std::vector<int64_t> Node::integers(const std::string &key) const {
  const auto values = static_extents(dims(key));
  if (!values) {
    fail("its '{}' must be static, and is {}", key, text_of(dims(key)));
  }
  return *values;
}

double Node::real(const std::string &key) const {
  return attribute<double>(*this, key, "a real number");
}

const std::string &Node::text(const std::string &key) const {
  return attribute<std::string>(*this, key, "a string");
}

const Tensor &Node::tensor(const std::string &key) const {
  return attribute<Tensor>(*this, key, "a tensor");
}

Dim bytes_in(ElementType type, const Shape &shape) {
  const int bits = info_of(type).bits;
  const int common = std::gcd(bits, 8);
  return ceil_divide(element_count(shape) * (bits / common), 8 / common);
}

Shape shape_of(const Tensor &tensor) {
  return {tensor.extents().begin(), tensor.extents().end()};
}

std::string signature_of(ElementType type, const Shape &shape) {
  return std::string(name_of(type)) + text_of(shape);
}

std::string signature_of(const Node &node) {
  return signature_of(node.type, node.shape);
}

Value Graph::add(Node node) {
  check_limits(*this, node);
  const ElementType type = node.type;
  const Shape shape = node.shape;
  infer_result(*this, node);
  if (node.type != type || node.shape != shape) {
    fail("{} gives {}, not {}", name_of(node.op), signature_of(node), signature_of(type, shape));
  }
  nodes_.push_back(std::move(node));
  return size() - 1;
}

Value Graph::add(Op op, std::vector<Value> operands, Attributes attributes, std::string layer) {
  Node node{.op = op,
            .operands = std::move(operands),
            .attributes = std::move(attributes),
            .layer = std::move(layer)};
  check_limits(*this, node);
  infer_result(*this, node);
  nodes_.push_back(std::move(node));
  return size() - 1;
}

std::vector<Value> Graph::nodes_of(Op op) const {
  std::vector<Value> values;
  for (Value value = 0; value < size(); ++value) {
    if (nodes_[value].op == op) {
      values.push_back(value);
    }
  }
  return values;
}

std::vector<std::vector<Value>> Graph::users() const {
  std::vector<std::vector<Value>> users(nodes_.size());
  for (Value value = 0; value < size(); ++value) {
    for (const Value operand : nodes_[value].operands) {
      users[operand].push_back(value);
    }
  }
  return users;
}

std::vector<Value> Graph::results() const {
  std::vector<Value> values;
  for (const auto *list : {&outputs, &updates}) {
    for (const NamedValue &result : *list) {
      values.push_back(result.value);
    }
  }
  return values;
}

std::map<std::string, Range> Graph::symbols() const {
  std::map<std::string, Range> symbols;
  for (const Node &node : nodes_) {
    node.for_each_atom([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol) {
        symbols.emplace(atom.name, atom.range);
      }
    });
  }
  return symbols;
}

void Node::for_each_atom(const std::function<void(const Atom &)> &visit) const {
  const auto visit_all = [&](const Shape &dims) {
    for (const Dim &dim : dims) {
      dim.for_each_atom(visit);
    }
  };
  visit_all(shape);
  for (const auto &[key, value] : attributes) {
    if (const auto *dim = std::get_if<Dim>(&value)) {
      dim->for_each_atom(visit);
    } else if (const auto *dims = std::get_if<Shape>(&value)) {
      visit_all(*dims);
    }
  }
}

}  // namespace frit
