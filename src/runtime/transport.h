#pragma once

#include <memory>
#include <optional>

#include "frit/runtime.h"

namespace frit::runtime {

// As `frit_transport`, with exceptions.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void start(const frit_collective &collective, void *stream) = 0;
  virtual void wait(void *stream) = 0;
  // Whether both only queue work on the stream, which a CUDA graph may then hold and do again.
  virtual bool is_capturable() const { return false; }
};

// The start of a collective or, with none, the wait for the oldest.
struct TransportCall {
  Transport *transport = nullptr;
  std::optional<frit_collective> collective;

  void run(void *stream) const;
  bool operator==(const TransportCall &other) const;
};

std::unique_ptr<Transport> callers_transport(const frit_transport &table);

}  // namespace frit::runtime
