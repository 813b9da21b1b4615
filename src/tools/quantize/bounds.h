#pragma once

#include <functional>

#include "quantize/layers.h"

namespace frit::tools {

// Gives a layer its `input_bound`, where a norm and the weights after it set one that leaves a
// float of 8 bits the range for usual values too.
void bound_inputs(const Model &model, std::vector<Layer> &layers,
                  const std::function<Tensor(const std::string &)> &weight_named);

}  // namespace frit::tools
