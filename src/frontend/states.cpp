#include "frontend/states.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "ir/compose.h"
#include "ir/error.h"
#include "ir/rewrite.h"
#include "ir/verify.h"

namespace frit {
namespace {

struct Binding {
  std::string name;
  std::string output;
  Value past = 0;
  Value present = 0;
  Shape capacity;
  std::optional<int> axis;  // along which it grows
  Value state = 0;          // in the new graph
};

void find_capacity(const Node &past, const Node &present, Binding &binding) {
  bool fits = past.type == present.type && past.rank() == present.rank();
  binding.capacity = present.shape;
  for (int axis = 0; fits && axis < past.rank(); ++axis) {
    if (past.shape[axis] != present.shape[axis]) {
      fits = !binding.axis && always_at_most(past.shape[axis], present.shape[axis]) &&
             present.shape[axis].range().max != Range::unbounded;
      binding.axis = axis;
      binding.capacity[axis] = present.shape[axis].range().max;
    }
  }
  if (!fits) {
    fail("'{}' is {} and '{}' is {}, but a state's update must be like it, or longer on one axis",
         binding.name, signature_of(past), binding.output, signature_of(present));
  }
  if (!static_extents(binding.capacity)) {
    fail("'{}' is {}, but a state's shape is fixed: give one size with --dim to each dimension {}",
         binding.name, signature_of(past), "along which it does not grow");
  }
  // Each call would read the same first part, and never what the one before it added.
  if (binding.axis && past.shape[*binding.axis].constant()) {
    fail("'{}' is {} and grows, so its axis {} needs a range with --dim, such as 0..1023",
         binding.name, signature_of(past), *binding.axis);
  }
}

std::vector<Binding> find_bindings(const Graph &graph, const std::string &past,
                                   const std::string &present) {
  std::vector<Binding> bindings;
  for (const Value input : graph.nodes_of(Op::input)) {
    const std::string &name = graph[input].text("name");
    if (!name.starts_with(past)) {
      continue;
    }
    const std::string wanted = present + name.substr(past.size());
    const auto output = std::ranges::find(graph.outputs, wanted, &NamedValue::name);
    if (output == graph.outputs.end()) {
      fail("the input '{}' cannot be a state, as there is no output '{}'", name, wanted);
    }
    Binding binding{.name = name, .output = wanted, .past = input, .present = output->value};
    find_capacity(graph[input], graph[output->value], binding);
    bindings.push_back(binding);
  }
  if (bindings.empty()) {
    fail("no input's name starts with '{}', so there is none to make a state of", past);
  }
  return bindings;
}

// The state, with `part` written along its axis from `start` on.
Value written(Graph &graph, const Binding &binding, int axis, Value part, const Dim &start,
              const std::string &layer) {
  const Shape shape = graph[part].shape;
  const Value places = iota(graph, shape, start + axes_of(shape)[axis]);
  return graph.add(Op::scatter, {binding.state, places, part},
                   {{"axis", Dim(axis)}, {"combine", std::string("replace")}}, layer);
}

class Binder {
 public:
  Binder(const Graph &original, std::vector<Binding> bindings)
      : original_(original), bindings_(std::move(bindings)) {}

  Graph bind() {
    for (Value value = 0; value < original_.size(); ++value) {
      renamed_.push_back(copy(value));
    }
    copy_results(original_, graph_, renamed_);
    for (const Binding &binding : bindings_) {
      std::erase_if(graph_.outputs,
                    [&](const NamedValue &output) { return output.name == binding.output; });
      if (std::ranges::count(graph_.updates, binding.name, &NamedValue::name) == 0) {
        const Value whole = renamed_[binding.present];
        graph_.updates.push_back(
            {binding.name, binding.axis
                               ? written(graph_, binding, *binding.axis, whole, 0, binding.output)
                               : whole});
      }
    }
    add_length_inputs();
    return remove_dead_code(graph_);
  }

 private:
  Value copy(Value value) {
    Node node = with_operands(original_[value], renamed_);
    for (Binding &binding : bindings_) {
      if (value == binding.past) {
        binding.state =
            graph_.add({.op = Op::state,
                        .type = node.type,
                        .shape = binding.capacity,
                        .attributes = {{"name", binding.name}, {"initial", std::string("zeros")}}});
        return reindex(graph_, binding.state, node.shape, axes_of(node.shape));
      }
      // Only what is new is written, and the rest stays where it is.
      if (value == binding.present && binding.axis && node.op == Op::concat &&
          node.operands.size() == 2 && original_[value].operands[0] == binding.past) {
        const Dim start = original_[binding.past].shape[*binding.axis];
        const Value next =
            written(graph_, binding, *binding.axis, node.operands[1], start, node.layer);
        graph_.updates.push_back({binding.name, next});
        return reindex(graph_, next, node.shape, axes_of(node.shape));
      }
    }
    return graph_.add(std::move(node));
  }

  void add_length_inputs() {
    std::set<std::string> given;
    for (const Value input : graph_.nodes_of(Op::input)) {
      graph_[input].for_each_atom([&](const Atom &atom) { given.insert(atom.name); });
    }
    for (const Binding &binding : bindings_) {
      original_[binding.past].for_each_atom([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::symbol && given.insert(atom.name).second) {
          graph_.add({.op = Op::input,
                      .type = ElementType::boolean,
                      .shape = {Dim::symbol(atom.name, atom.range), 0},
                      .attributes = {{"name", atom.name}}});
        }
      });
    }
  }

  const Graph &original_;
  std::vector<Binding> bindings_;
  Graph graph_;
  std::vector<Value> renamed_;
};

}  // namespace

void bind_states(Model &model, const std::map<std::string, std::string> &pairs) {
  if (pairs.empty()) {
    return;
  }
  if (model.entries.size() != 1) {
    fail("--state is for a model with one entry, and this has {}", model.entries.size());
  }
  Graph &graph = model.entries.front().graph;
  std::vector<Binding> bindings;
  for (const auto &[past, present] : pairs) {
    for (const Binding &binding : find_bindings(graph, past, present)) {
      if (std::ranges::count(bindings, binding.past, &Binding::past) > 0) {
        fail("--state names the input '{}' twice", binding.name);
      }
      bindings.push_back(binding);
    }
  }
  graph = Binder(graph, std::move(bindings)).bind();
  verify(model);
}

}  // namespace frit
