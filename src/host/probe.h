#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/session.h"
#include "runtime/probe.h"

namespace frit::host {

// The launches of one call, to be run apart. The session must serve no other call meanwhile.
class Probe {
 public:
  struct Launch {
    uint32_t position = 0;  // in the entry's sequence
    std::string symbol;
    std::vector<void *> arguments;    // the kernel's inputs, then its outputs
    std::vector<int64_t> dimensions;  // the values of the kernel's symbols, in order of name
  };

  // Throws if the artifact is older than the probe.
  Probe(Session &session, const Call &call);

  // Those that are not skipped at the call's shapes.
  const std::vector<Launch> &launches() const { return launches_; }
  const runtime::Memory &memory() const { return session_.memory(); }

  // The positions of `count` launches from `first` on, as calls that follow one another run them.
  std::vector<uint32_t> in_turn(size_t first, size_t count) const;
  // Queues launches, given by their positions, as one job.
  void run(std::span<const uint32_t> positions);
  void wait() { session_.wait(); }

 private:
  Session &session_;
  const runtime::ProbeTable *table_;
  std::vector<Launch> launches_;
};

}  // namespace frit::host
