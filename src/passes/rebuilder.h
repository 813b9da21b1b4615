#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace frit::inline matching {

// Builds a new graph beside an old one. It serves passes that match a pattern in the old graph,
// where every reader of a value is known, and then need the pattern's leaves in the new one.
class Rebuilder {
 public:
  Graph graph;

  explicit Rebuilder(const Graph &old);

  // What stands for a value of the old graph.
  Value operator[](Value old) const { return values_.at(old); }
  bool has(Value old) const { return values_.at(old) != missing; }

  void copy(Value old);
  void replace(Value old, Value replacement) { values_.at(old) = replacement; }
  // The new graph, without what is dead.
  Graph finish();

 private:
  static constexpr Value missing = -1;

  const Graph &old_;
  std::vector<Value> values_;
};

// Returns what replaces a value of the old graph, or nothing to keep it.
using Replacer = std::function<std::optional<Value>(Rebuilder &rebuilder, Value old)>;

Graph replace_matches(const Graph &graph, const Replacer &replacer);

// The readers of each value, where being a result of the graph counts as a reader too.
class Readers {
 public:
  explicit Readers(const Graph &graph);

  const std::vector<Value> &nodes(Value value) const { return users_[value]; }
  bool is_result(Value value) const { return is_result_[value]; }
  // The node that reads the value, if one does so once and nothing else does.
  std::optional<Value> only(Value value) const;

 private:
  std::vector<std::vector<Value>> users_;
  std::vector<bool> is_result_;
};

}  // namespace frit::inline matching
