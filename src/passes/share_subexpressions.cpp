#include "passes/share_subexpressions.h"

#include <fmt/core.h>

#include <unordered_map>

#include "ir/rewrite.h"

namespace frit {
namespace {

struct AttributeKey {
  std::string operator()(const Dim &dim) const { return dim.text(); }
  // Exact, and tells -0 from 0.
  std::string operator()(double real) const { return fmt::format("{:a}", real); }
  std::string operator()(const std::string &text) const { return text; }
  std::string operator()(const Shape &dims) const { return text_of(dims); }
  std::string operator()(const Tensor &tensor) const {
    const auto bytes = tensor.bytes();
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
  }
};

// Equal for two nodes just when they differ in nothing but their layer.
std::string key_of(const Node &node) {
  std::string key = fmt::format("{} {}", name_of(node.op), signature_of(node));
  for (const Value operand : node.operands) {
    key += fmt::format(" %{}", operand);
  }
  for (const auto &[name, attribute] : node.attributes) {
    const std::string value = std::visit(AttributeKey(), attribute);
    key += fmt::format(" {}={}:", name, value.size()) + value;
  }
  return key;
}

}  // namespace

Graph share_subexpressions(const Graph &graph) {
  std::unordered_map<std::string, Value> seen;
  return rewrite(graph, [&](Graph &result, const Node &node, Value) {
    const auto [found, is_new] = seen.try_emplace(key_of(node));
    if (is_new) {
      found->second = result.add(node);
    }
    return found->second;
  });
}

}  // namespace frit
