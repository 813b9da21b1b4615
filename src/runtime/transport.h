#pragma once

#include <memory>

#include "frit/runtime.h"

namespace frit::runtime {

// As `frit_transport`, with exceptions.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void start(const frit_collective &collective, void *stream) = 0;
  virtual void wait(void *stream) = 0;
};

std::unique_ptr<Transport> callers_transport(const frit_transport &table);

}  // namespace frit::runtime
