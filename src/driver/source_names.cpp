#include "driver/source_names.h"

#include "ir/error.h"
#include "ir/rewrite.h"

namespace frit {

SourceNames take_source_names(Model &model) {
  SourceNames names;
  for (Entry &entry : model.entries) {
    bool has_names = false;
    for (const Value value : entry.graph.nodes_of(Op::copy)) {
      const Node &copy = entry.graph[value];
      if (!copy.attributes.contains("name")) {
        continue;
      }
      has_names = true;
      const Node &named = entry.graph[copy.operands[0]];
      if (named.op == Op::constant) {
        names.constants.emplace(copy.text("name"), named.tensor("value"));
      } else if (named.op == Op::weight || named.op == Op::state) {
        names.aliases[named.text("name")].insert(copy.text("name"));
      } else {
        fail("the name '{}' is given to what is no weight, state or constant", copy.text("name"));
      }
    }
    if (has_names) {
      entry.graph = remove_dead_code(entry.graph);
    }
  }
  return names;
}

}  // namespace frit
