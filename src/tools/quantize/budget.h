#pragma once

#include "kernel/machine.h"
#include "quantize/layers.h"
#include "quantize/samples.h"

namespace frit::tools {

struct Budget {
  double error = 0;
  std::vector<Format> formats;  // that a layer may have
  Machine machine;
  bool limits_pairs = false;  // as `round_weight` takes it
};

struct Mix {
  std::vector<std::optional<Format>> formats;  // by layer
  std::vector<std::optional<double>>
      errors;               // that each adds alone: in its format, or else in its best
  double error = 0;         // of the worst output of the worst sample
  size_t checked = 0;       // how many samples nothing was fitted to
  bool could_gain = false;  // whether any layer would be quicker quantised
};

// The mix that is predicted to be quickest, of those that were measured to hold the budget. It
// calibrates the layers on some of the samples.
Mix choose_mix(const CompileOptions &options, const ImportedModel &source,
               const std::vector<Sample> &samples, const Budget &budget,
               std::vector<Layer> &layers);

}  // namespace frit::tools
