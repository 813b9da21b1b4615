#include "ir/substitution.h"

#include <map>
#include <utility>

namespace frit {
namespace {

std::map<std::string, Substitution::Meaning> &meanings() {
  static std::map<std::string, Substitution::Meaning> by_attribute;
  return by_attribute;
}

}  // namespace

Substitution::Substitution(std::string attribute, Meaning meaning) {
  meanings().emplace(std::move(attribute), meaning);
}

std::optional<Graph> meaning_of(const Graph &graph, const Node &node) {
  for (const auto &[attribute, meaning] : meanings()) {
    if (!node.attributes.contains(attribute)) {
      continue;
    }
    Graph plain;
    Node copy = node;
    for (Value &operand : copy.operands) {
      const Attributes name = {{"name", std::to_string(plain.size())}};
      operand = plain.add({Op::input, graph[operand].type, graph[operand].shape, {}, name});
    }
    const Value result = meaning(plain, std::move(copy));
    plain.outputs.push_back({"result", result});
    return plain;
  }
  return std::nullopt;
}

}  // namespace frit
