#include "frontend/builder.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "frontend/layers.h"
#include "frontend/unread_checks.h"
#include "ir/compose.h"
#include "ir/rewrite.h"
#include "ir/verify.h"

namespace frit {
namespace {

// A `copy` with a `name` has no reader. It says what the source's checkpoints call its operand.
Graph without_dead_code(Graph graph) {
  const size_t outputs = graph.outputs.size();
  std::set<std::string> names;
  for (const Value copy : graph.nodes_of(Op::copy)) {
    if (graph[copy].attributes.contains("name") && names.insert(graph[copy].text("name")).second) {
      graph.outputs.push_back({.value = copy});
    }
  }
  graph = remove_dead_code(graph);
  graph.outputs.resize(outputs);
  return graph;
}

void drop_unused_weights(Model &model) {
  std::set<std::string> used;
  for (const Entry &entry : model.entries) {
    for (const Op op : {Op::weight, Op::state}) {
      for (const Value value : entry.graph.nodes_of(op)) {
        used.insert(entry.graph[value].text("name"));
      }
    }
  }
  std::erase_if(model.weights, [&](const auto &weight) { return !used.contains(weight.first); });
}

}  // namespace

Value Array::value() const {
  const std::vector<Entry> &entries = builder_->model_.entries;
  if (entry_ >= entries.size()) {
    fail("an array is used after its model was finished");
  }
  if (entry_ + 1 != entries.size()) {
    fail("an array of entry '{}' is used in entry '{}': entries share only weights and states",
         entries[entry_].name, entries.back().name);
  }
  return value_;
}

ElementType Array::type() const {
  const Value node = value();
  return builder_->graph()[node].type;
}

Shape Array::shape() const {
  const Value node = value();
  return builder_->graph()[node].shape;
}

int Array::rank() const {
  const Value node = value();
  return builder_->graph()[node].rank();
}

int Array::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail("{} has no axis {}", text(), axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Dim Array::extent(int64_t axis) const {
  return shape()[this->axis(axis)];
}

std::string Array::text() const {
  return signature_of(type(), shape());
}

Builder::Builder() {
  model_.entries.push_back({.name = "main"});
}

void Builder::entry(const std::string &name) {
  if (!entry_named_ && graph().size() == 0) {
    model_.entries.clear();
  }
  if (std::ranges::count(model_.entries, name, &Entry::name) > 0) {
    fail("the model has an entry '{}' already", name);
  }
  close_entry();
  model_.entries.push_back({.name = name});
  entry_named_ = true;
  shared_sources_.clear();
}

Model Builder::finish() {
  close_entry();
  for (Entry &entry : model_.entries) {
    if (entry.graph.results().empty()) {
      fail("entry '{}' has no output and updates no state", entry.name);
    }
    entry.graph = without_dead_code(std::move(entry.graph));
  }
  drop_unused_weights(model_);
  verify(model_);
  return std::exchange(model_, {});
}

void Builder::close_entry() {
  if (!model_.entries.empty()) {
    keep_unread_checks(*this);
    for (const Attributes &requirement : notes_.requirements) {
      add(Op::require, {}, requirement);
    }
  }
  notes_ = {};
}

Dim Builder::data_dim(const std::string &stem, Range range, bool may_raise_min) {
  std::string name = stem;
  for (int count = 2; dims_.contains(name); ++count) {
    name = fmt::format("{}.{}", stem, count);
  }
  if (const auto given = bounds_.find(stem); given != bounds_.end()) {
    range = {std::max(range.min, may_raise_min ? given->second.min : 0),
             std::min(range.max, given->second.max)};
  }
  // A range of one value would be a constant, which no call could be held to.
  range.max = std::max<int64_t>(range.max, 1);
  range.min = std::min(range.min, range.max - 1);
  notes_.definers[name] = graph().size();
  notes_.stems[name] = stem;
  return dim(name, range);
}

Dim Builder::dim(const std::string &name, Range range) {
  if (range.min < 0 || range.min > range.max) {
    fail("dimension '{}' has the range {}..{}, but needs 0 <= min <= max", name, range.min,
         range.max);
  }
  const Range earlier = dims_.emplace(name, range).first->second;
  if (earlier != range) {
    fail("dimension '{}' has two ranges, {}..{} and {}..{}", name, earlier.min, earlier.max,
         range.min, range.max);
  }
  return Dim::symbol(name, range);
}

Array Builder::input(const std::string &name, ElementType type, const Shape &shape,
                     Attributes others) {
  others["name"] = name;
  const Value input =
      graph().add({.op = Op::input, .type = type, .shape = shape, .attributes = others});
  if (others.contains("writable")) {
    shared_sources_.emplace(std::pair(Op::state, name), input);
  }
  return array(input);
}

void Builder::output(const std::string &name, const Array &value) {
  graph().outputs.push_back({name, value.value()});
}

Array Builder::weight(const std::string &name, ElementType type, const Shape &shape) {
  return shared_source(Op::weight, type, shape, {{"name", name}});
}

Array Builder::weight(const std::string &name, const Tensor &values) {
  const auto [kept, is_new] = model_.weights.emplace(name, values);
  if (!is_new && kept->second != values) {
    fail("weight '{}' is given two different values", name);
  }
  return weight(name, values.type(), shape_of(values));
}

Array Builder::state(const std::string &name, ElementType type, const Shape &shape,
                     bool starts_as_weight) {
  const std::string initial = starts_as_weight ? "weight" : "zeros";
  return shared_source(Op::state, type, shape, {{"name", name}, {"initial", initial}});
}

void Builder::update(const std::string &state, const Array &value) {
  const auto found = shared_sources_.find({Op::state, state});
  if (found == shared_sources_.end()) {
    fail("entry '{}' updates '{}', which it has not declared as a state",
         model_.entries.back().name, state);
  }
  const Array before = array(found->second);
  if (before.type() != value.type() || before.shape() != value.shape()) {
    fail("state '{}' is {}, but its update is {}", state, before.text(), value.text());
  }
  graph().updates.push_back({state, value.value()});
}

Array Builder::constant(Tensor value) {
  return array(frit::constant(graph(), std::move(value)));
}

Array Builder::filled(ElementType type, const Shape &shape, double value) {
  return array(frit::filled(graph(), type, shape, value));
}

Array Builder::iota(const Shape &shape, const Dim &value) {
  return array(frit::iota(graph(), shape, value));
}

Array Builder::linear(const std::string &name, const Array &x, int64_t features, bool bias,
                      bool transposed) {
  return layer(name, [&] {
    const Dim depth = x.extent(-1);
    const Array matrix = weight(name + ".weight", x.type(),
                                transposed ? Shape{depth, features} : Shape{features, depth});
    const Array product = matmul(x, transposed ? matrix : transpose(matrix, {1, 0}));
    return bias ? product + weight(name + ".bias", x.type(), {features}) : product;
  });
}

Array Builder::embedding(const std::string &name, const Array &ids, int64_t rows, int64_t features,
                         ElementType type) {
  return layer(name,
               [&] { return take(weight(name + ".weight", type, {rows, features}), ids, 0); });
}

Array Builder::add(Op op, const std::vector<Array> &operands, Attributes attributes) {
  std::vector<Value> values;
  for (const Array &operand : operands) {
    if (&operand.builder() != this) {
      fail("{} reads {}, an array of another model", name_of(op), operand.text());
    }
    values.push_back(operand.value());
  }
  return array(graph().add(op, std::move(values), std::move(attributes), layer_));
}

void Builder::fail_in_layer(const Error &error) const {
  // Of nested layers, the innermost says the most.
  constexpr std::string_view prefix = "in layer '";
  if (std::string_view(error.what()).starts_with(prefix)) {
    throw error;
  }
  fail("{}{}': {}", prefix, layer_, error.what());
}

Array Builder::shared_source(Op op, ElementType type, const Shape &shape, Attributes attributes) {
  const std::pair key(op, std::get<std::string>(attributes.at("name")));
  if (!shared_sources_.contains(key)) {
    const Value value =
        graph().add({.op = op, .type = type, .shape = shape, .attributes = std::move(attributes)});
    shared_sources_.emplace(key, value);
  }
  const Array source = array(shared_sources_.at(key));
  if (source.type() != type || source.shape() != shape) {
    fail("{} '{}' is declared both as {} and as {}", name_of(op), key.second, source.text(),
         signature_of(type, shape));
  }
  return source;
}

}  // namespace frit
