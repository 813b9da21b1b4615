#pragma once

#include "host/session.h"
#include "quantize/samples.h"

namespace frit::tools {

// A model compiled for this machine's processor, whatever its target, to be run on samples.
class Trial {
 public:
  Trial(CompileOptions options, const ImportedModel &source, Precision precision);

  // The outputs by name, from a state that is reset. `others` has the inputs that a sample lacks.
  Tensors run(const Sample &sample, const Tensors &others = {});

 private:
  Description artifact_;
  host::Session session_;
};

}  // namespace frit::tools
