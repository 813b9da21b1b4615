#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/error.h"
#include "ir/graph.h"

// The oracle: a plain interpreter that shares no arithmetic with the kernels. Floats of every type
// are doubles, and only a cast rounds. Integers are exact, and wrap to their type's width.

namespace frit {

// Gives the value of a node that is a user's layer, which only its plugin can compute.
using UserLayerEvaluator = std::function<Tensor(
    const Graph &graph, Value layer, const std::vector<Tensor> &operands, const SymbolValues &)>;

// Wherever a float tensor is wanted, an f64 one will do, so that results can be passed back in.
struct Arguments {
  // In the order of the graph's input nodes.
  std::vector<Tensor> inputs;
  std::map<std::string, Tensor> weights;
  // A state that is left out has its initial value.
  std::map<std::string, Tensor> states;
  // Needed only for symbols that the inputs' shapes do not give.
  SymbolValues symbols;
  // Needed only for a graph that has such a layer.
  UserLayerEvaluator user_layer;
};

// Float results are f64 tensors, whatever their type in the graph.
struct Results {
  // In the order of the graph's outputs.
  std::vector<Tensor> outputs;
  // Every state of the graph, after the call.
  std::map<std::string, Tensor> states;
};

// A gather or a scatter met an index out of range, or a check failed.
class CallFault : public Error {
 public:
  using Error::Error;
};

// Throws an Error if the arguments do not fit the graph.
Results interpret(const Graph &graph, const Arguments &arguments);

}  // namespace frit
