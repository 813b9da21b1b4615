#pragma once

#include "quantize/layers.h"
#include "quantize/samples.h"

namespace frit::tools {

// Gives its statistics to each layer that a sample reaches outside loops and branches.
void calibrate(const CompileOptions &options, const ImportedModel &source,
               const std::vector<Sample> &samples, std::vector<Layer> &layers);

}  // namespace frit::tools
