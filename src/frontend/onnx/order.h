#pragma once

#include <vector>

#include "frontend/onnx/file.h"

namespace frit::onnx {

// Puts each node after those whose outputs it reads, as ONNX asks and not every tool does. Nodes
// that are in order keep it. Throws if they form a cycle.
std::vector<Node> in_order(std::vector<Node> nodes);

}  // namespace frit::onnx
