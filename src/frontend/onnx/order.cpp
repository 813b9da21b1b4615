#include "frontend/onnx/order.h"

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "ir/error.h"

namespace frit::onnx {
namespace {

using Names = std::set<std::string_view>;

Names names_read(const Node &node);

// The names that a graph reads from those around it.
Names captured_by(const Body &body) {
  Names names(body.outputs.begin(), body.outputs.end());
  for (const Node &node : body.nodes) {
    names.merge(names_read(node));
  }
  for (const Node &node : body.nodes) {
    for (const std::string &output : node.outputs) {
      names.erase(output);
    }
  }
  for (const std::string &input : body.inputs) {
    names.erase(input);
  }
  for (const auto &[name, initializer] : body.initializers) {
    names.erase(name);
  }
  return names;
}

Names names_read(const Node &node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto &[name, attribute] : node.attributes) {
    if (const auto *graph = std::get_if<Subgraph>(&attribute)) {
      names.merge(captured_by(**graph));
    }
  }
  names.erase("");
  return names;
}

// For each node, those whose outputs it reads.
std::vector<std::vector<size_t>> producers_of(const std::vector<Node> &nodes) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string &output : nodes[index].outputs) {
      makers.emplace(output, index);
    }
  }
  std::vector<std::vector<size_t>> producers(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view name : names_read(nodes[index])) {
      if (const auto maker = makers.find(name); maker != makers.end()) {
        producers[index].push_back(maker->second);
      }
    }
  }
  return producers;
}

}  // namespace

std::vector<Node> in_order(std::vector<Node> nodes) {
  enum class Stage : uint8_t { unseen, waiting, placed };
  std::vector<std::vector<size_t>> unvisited = producers_of(nodes);
  std::vector<Stage> stages(nodes.size(), Stage::unseen);
  std::vector<Node> ordered;
  std::vector<size_t> path;
  const auto visit = [&](size_t index) {
    if (stages[index] == Stage::waiting) {
      fail("the nodes form a cycle, through the {} that gives '{}'", nodes[index].op,
           nodes[index].outputs.front());
    }
    if (stages[index] == Stage::unseen) {
      stages[index] = Stage::waiting;
      path.push_back(index);
    }
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    visit(root);
    while (!path.empty()) {
      const size_t index = path.back();
      if (unvisited[index].empty()) {
        ordered.push_back(std::move(nodes[index]));
        stages[index] = Stage::placed;
        path.pop_back();
      } else {
        visit(unvisited[index].back());
        unvisited[index].pop_back();
      }
    }
  }
  return ordered;
}

}  // namespace frit::onnx
