#include "ir/verify.h"

#include <set>

#include "ir/error.h"
#include "ir/regions.h"

namespace frit {
namespace {

void require_unique(std::set<std::string> &seen, const std::string &name, std::string_view what) {
  if (!seen.insert(name).second) {
    fail("two {} are named '{}'", what, name);
  }
}

// What is known of named things, which every later mention must agree with.
class Agreement {
 public:
  void note(std::string_view what, const std::string &name, const std::string &description) {
    const std::string key = fmt::format("{} '{}'", what, name);
    const auto [known, is_new] = descriptions_.emplace(key, description);
    if (!is_new && known->second != description) {
      fail("the {} is {} in one place and {} in another", key, known->second, description);
    }
  }

  void note(const Node &node) {
    node.for_each_atom([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol) {
        note("dimension", atom.name, fmt::format("{}..{}", atom.range.min, atom.range.max));
      }
    });
    if (node.op == Op::state) {
      note("state", node.text("name"), signature_of(node) + " from " + node.text("initial"));
    }
    if (node.op == Op::weight || (node.op == Op::state && node.text("initial") == "weight")) {
      note("weight", node.text("name"), signature_of(node));
    }
  }

 private:
  std::map<std::string, std::string> descriptions_;
};

}  // namespace

void verify(const Graph &graph) {
  for (const Value result : graph.results()) {
    if (result < 0 || result >= graph.size()) {
      fail("an output is not a value of its graph");
    }
  }
  if (has_control_flow(graph)) {
    regions_of(graph);
  }
  std::set<std::string> inputs;
  for (const Value input : graph.nodes_of(Op::input)) {
    require_unique(inputs, graph[input].text("name"), "inputs");
  }
  std::set<std::string> outputs;
  for (const NamedValue &output : graph.outputs) {
    require_unique(outputs, output.name, "outputs");
  }
  Agreement agreement;
  std::set<std::string> states;
  for (const Value state : graph.nodes_of(Op::state)) {
    require_unique(states, graph[state].text("name"), "states");
    agreement.note("state", graph[state].text("name"), signature_of(graph[state]));
  }
  for (const Value input : graph.nodes_of(Op::input)) {
    if (graph[input].attributes.contains("writable")) {
      require_unique(states, graph[input].text("name"), "states");
      agreement.note("state", graph[input].text("name"), signature_of(graph[input]));
    }
  }
  std::set<std::string> updates;
  for (const NamedValue &update : graph.updates) {
    require_unique(updates, update.name, "updates");
    if (!states.contains(update.name)) {
      fail("there is no state '{}' to update", update.name);
    }
    agreement.note("state", update.name, signature_of(graph[update.value]));
  }
}

void verify(const Model &model) {
  if (model.entries.empty()) {
    fail("the model has no entry");
  }
  Agreement agreement;
  std::set<std::string> names;
  for (const Entry &entry : model.entries) {
    require_unique(names, entry.name, "entries");
    verify(entry.graph);
    for (Value value = 0; value < entry.graph.size(); ++value) {
      agreement.note(entry.graph[value]);
    }
  }
  for (const auto &[name, weight] : model.weights) {
    agreement.note("weight", name, signature_of(weight.type(), shape_of(weight)));
  }
}

}  // namespace frit
