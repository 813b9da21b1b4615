#pragma once

#include "frontend/custom_ops.h"

namespace frit {

// The layers that the plugins registered. Each adds a node for each of its outputs, of the class
// that follows from how that output reads the layer's inputs.
CustomOps user_layers();

}  // namespace frit
