#include "torch_tensors.h"

#include <bit>
#include <cstddef>
#include <stdexcept>

#include "schema/types.h"

namespace frit::python {
namespace {

using dlpack::Place;
using dlpack::View;

PyObject *attribute_of(PyObject *object, const char *name) {
  return checked(PyObject_GetAttrString(object, name));
}

// 0 for a type that Frit lacks.
int32_t type_of(const View &view) {
  for (const TypeInfo &type : element_types) {
    if (type.dlpack_code == view.type_code && type.bits == view.bits && view.lanes == 1) {
      return type.code;
    }
  }
  return 0;
}

std::byte *start_of(const View &view) {
  return static_cast<std::byte *>(view.data) + view.byte_offset;
}

bool is_at(const View &view, Device device) {
  return view.place == device.place && (view.place == Place::cpu || view.ordinal == device.ordinal);
}

uint64_t mixed(uint64_t hash, uint64_t word) {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return std::rotl((hash ^ word) * golden_ratio, 29);
}

}  // namespace

TorchTensors::TorchTensors(PyObject *torch)
    : tensor_class_(attribute_of(torch, "Tensor")),
      parameter_class_(attribute_of(owned(attribute_of(torch, "nn")).get(), "Parameter")),
      is_negated_(attribute_of(tensor_class_, "is_neg")),
      is_inference_(attribute_of(tensor_class_, "is_inference")),
      get_threads_(attribute_of(torch, "get_num_threads")),
      version_name_(checked(PyUnicode_InternFromString("_version"))) {
  const Reference capsule(PyObject_GetAttrString(tensor_class_, "__dlpack_c_exchange_api__"));
  if (capsule) {
    exchange_ = static_cast<const dlpack::Exchange *>(
        PyCapsule_GetPointer(capsule.get(), dlpack::exchange_capsule));
  }
  if (exchange_ == nullptr || exchange_->major != dlpack::major_version ||
      exchange_->view_of == nullptr) {
    PyErr_Clear();
    throw std::runtime_error("this PyTorch has no DLPack exchange table of version 1");
  }
}

std::optional<View> TorchTensors::view_of(PyObject *tensor) const {
  View view{};
  if (exchange_->view_of(tensor, &view) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  return view;
}

std::optional<frit_tensor> TorchTensors::dense(PyObject *tensor, Device device) const {
  // A subclass may keep its values anywhere.
  const auto *own_class = reinterpret_cast<PyObject *>(Py_TYPE(tensor));
  if (own_class != tensor_class_ && own_class != parameter_class_) {
    return std::nullopt;
  }
  const std::optional<View> view = view_of(tensor);
  const int32_t type = view ? type_of(*view) : 0;
  if (type == 0 || !is_at(*view, device)) {
    return std::nullopt;
  }
  int64_t elements = 1;
  bool is_contiguous = true;
  for (int axis = view->rank - 1; axis >= 0; --axis) {
    is_contiguous &= view->shape[axis] == 1 || view->strides[axis] == elements;
    elements *= view->shape[axis];
  }
  const bool is_aligned = reinterpret_cast<uintptr_t>(start_of(*view)) % (view->bits / 8) == 0;
  if ((!is_contiguous && elements != 0) || !is_aligned ||
      owned(PyObject_CallFunctionObjArgs(is_negated_, tensor, nullptr)).get() == Py_True) {
    return std::nullopt;
  }
  return frit_tensor{.data = start_of(*view),
                     .capacity = static_cast<uint64_t>(elements) * (view->bits / 8),
                     .shape = view->shape,
                     .rank = view->rank,
                     .type = type};
}

std::optional<void *> TorchTensors::data_of(PyObject *tensor, Device device) const {
  const std::optional<View> view = view_of(tensor);
  return view && is_at(*view, device) ? std::optional<void *>(start_of(*view)) : std::nullopt;
}

uint64_t TorchTensors::stamp(PyObject *tuple) const {
  uint64_t hash = 0;
  const Py_ssize_t count = PyTuple_Size(tuple);
  for (Py_ssize_t index = 0; index < count; ++index) {
    PyObject *tensor = item_of(tuple, index);
    View view{};
    if (exchange_->view_of(tensor, &view) != 0) {
      throw PythonError();
    }
    hash = mixed(hash, reinterpret_cast<uintptr_t>(start_of(view)));
    // A tensor that was made in inference mode has no version.
    if (owned(PyObject_CallFunctionObjArgs(is_inference_, tensor, nullptr)).get() != Py_True) {
      hash = mixed(hash, integer_of(owned(PyObject_GetAttr(tensor, version_name_)).get()));
    }
  }
  return hash;
}

void *TorchTensors::current_stream(Device device) const {
  void *stream = nullptr;
  if (exchange_->current_stream(device.place, device.ordinal, &stream) != 0) {
    throw PythonError();
  }
  return stream;
}

int TorchTensors::threads() const {
  return static_cast<int>(integer_of(owned(PyObject_CallNoArgs(get_threads_)).get()));
}

}  // namespace frit::python
