#pragma once

#include <optional>
#include <vector>

#include "frontend/onnx/scope.h"

namespace frit::onnx {

// Imports the nodes of a scope whose inputs are defined, and gives its outputs.
std::vector<Array> import_body(Scope &scope);

// Imports one more copy of a graph that a node of `outer` holds.
std::vector<Array> import_subgraph(Scope &outer, const Body &body,
                                   const std::vector<Array> &inputs);

}  // namespace frit::onnx
