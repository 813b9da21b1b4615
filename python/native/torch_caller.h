#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "host/session.h"
#include "objects.h"
#include "torch_tensors.h"

namespace frit::python {

// Calls one entry on torch tensors with no Python code in between. A small model's whole call
// takes microseconds, so what follows from the inputs' shapes is kept for the next call.
class TorchCaller {
 public:
  // `owner` keeps `session` alive. `_native.pyi` describes the last three.
  TorchCaller(const TorchTensors &torch, host::Session &session, PyObject *owner, uint32_t entry,
              PyObject *outputs, PyObject *allocate, PyObject *arena_type);

  // A tuple of the outputs, or null if an input is one that `TorchTensors::dense` declines.
  Reference call(PyObject *inputs);

 private:
  struct Shapes {
    std::vector<int64_t> key;  // each input's type, rank and extents
    std::vector<uint64_t> output_bytes;
    std::vector<Reference> allocations;  // each output's arguments for `allocate_`
    uint64_t arena_bytes = 0;            // unless 0, the arena's arguments follow those

    bool fit(std::span<const frit_tensor> inputs) const;
  };

  std::shared_ptr<const Shapes> infer_shapes(std::span<const frit_tensor> inputs) const;

  TorchTensors torch_;
  host::Session &session_;
  Reference owner_;
  uint32_t entry_;
  Reference outputs_;
  Reference allocate_;
  Reference arena_type_;
  Device device_;
  // Another thread may replace it whenever Python code runs, so a call holds its own share.
  std::shared_ptr<const Shapes> last_shapes_;
};

}  // namespace frit::python
