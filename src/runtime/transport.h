#pragma once

#include <functional>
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
  // Calls `work`, which queues such collectives and all between them. They end within a timeout.
  virtual void watch(void * /*stream*/, const std::function<void()> &work) const { work(); }
  // Throws if any was ended so.
  virtual void check() const {}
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
