#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "target/target.h"

namespace frit {

// Collects the work that needs only the weights, from every entry, into one graph. What two
// entries share is computed, and held, once.
class Preparation {
 public:
  explicit Preparation(Precision precision) : precision_(precision) {}

  // Returns `graph` without that work. Each value that it still needs is a weight node whose
  // attribute `prepared` is the position of an output of `graph()`. That output may be of a
  // narrower type than the node.
  Graph take_from(const Graph &graph);

  Graph graph() const;

 private:
  Value intern(Node node);
  int64_t output_for(Value value);

  Precision precision_;
  Graph graph_;
  std::map<std::pair<std::string, std::vector<Value>>, std::vector<Value>> similar_;
  std::map<Value, int64_t> outputs_;
};

}  // namespace frit
