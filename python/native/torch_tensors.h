#pragma once

#include <cstdint>
#include <optional>

#include "dlpack.h"
#include "frit/runtime.h"
#include "objects.h"

namespace frit::python {

struct Device {
  dlpack::Place place;
  int ordinal;
};

// Reads PyTorch's tensors and settings, in tens of nanoseconds. The caller holds the GIL.
class TorchTensors {
 public:
  // Throws if this PyTorch has no DLPack exchange table.
  explicit TorchTensors(PyObject *torch);

  // Nothing, unless it is a plain contiguous tensor of a type that Frit has, on `device`.
  // The result points into the tensor.
  std::optional<frit_tensor> dense(PyObject *tensor, Device device) const;
  // Of a tensor that is known to be dense, or nothing if it is on another device.
  std::optional<void *> data_of(PyObject *tensor, Device device) const;

  // A hash of each tensor's address and version.
  uint64_t stamp(PyObject *tuple) const;

  void *current_stream(Device device) const;
  int threads() const;

 private:
  std::optional<dlpack::View> view_of(PyObject *tensor) const;

  const dlpack::Exchange *exchange_ = nullptr;
  // Never released: PyTorch stays loaded, and so this object may be copied.
  PyObject *tensor_class_;
  PyObject *parameter_class_;
  PyObject *is_negated_;
  PyObject *is_inference_;
  PyObject *get_threads_;
  PyObject *version_name_;
};

}  // namespace frit::python
