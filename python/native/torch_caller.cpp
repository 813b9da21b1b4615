#include "torch_caller.h"

#include <algorithm>
#include <array>

#include "forks.h"

namespace frit::python {
namespace {

// The shape, the strides and the type of a dense tensor.
Reference allocation_of(std::span<const int64_t> shape, PyObject *type) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(shape[axis - 1], 1);
  }
  return owned(PyTuple_Pack(3, tuple_of(shape).get(), tuple_of(strides).get(), type));
}

}  // namespace

TorchCaller::TorchCaller(const TorchTensors &torch, host::Session &session, PyObject *owner,
                         uint32_t entry, PyObject *outputs, PyObject *allocate,
                         PyObject *arena_type)
    : torch_(torch),
      session_(session),
      owner_(Py_NewRef(owner)),
      entry_(entry),
      outputs_(Py_NewRef(outputs)),
      allocate_(Py_NewRef(allocate)),
      arena_type_(Py_NewRef(arena_type)),
      device_{session.memory().is_host() ? dlpack::Place::cpu : dlpack::Place::cuda,
              session.model().device()} {}

bool TorchCaller::Shapes::fit(std::span<const frit_tensor> inputs) const {
  auto next = key.begin();
  for (const frit_tensor &input : inputs) {
    if (next == key.end() || next[0] != input.type || next[1] != input.rank ||
        !std::equal(input.shape, input.shape + input.rank, next + 2)) {
      return false;
    }
    next += 2 + input.rank;
  }
  return next == key.end();
}

std::shared_ptr<const TorchCaller::Shapes> TorchCaller::infer_shapes(
    std::span<const frit_tensor> inputs) const {
  const Py_ssize_t count = PyTuple_Size(outputs_.get());
  std::vector<std::vector<int64_t>> extents(count);
  std::vector<frit_tensor> outputs(count);
  for (Py_ssize_t index = 0; index < count; ++index) {
    const int64_t rank = integer_of(item_of(item_of(outputs_.get(), index), 0));
    extents[index].resize(rank);
    outputs[index] = {.shape = extents[index].data(), .rank = static_cast<int32_t>(rank)};
  }
  session_.infer_shapes({entry_, inputs, outputs});

  auto shapes = std::make_shared<Shapes>();
  for (const frit_tensor &input : inputs) {
    shapes->key.insert(shapes->key.end(), {input.type, input.rank});
    shapes->key.insert(shapes->key.end(), input.shape, input.shape + input.rank);
  }
  for (Py_ssize_t index = 0; index < count; ++index) {
    shapes->output_bytes.push_back(outputs[index].capacity);
    shapes->allocations.push_back(
        allocation_of(extents[index], item_of(item_of(outputs_.get(), index), 1)));
  }
  if (arena_type_.get() != Py_None) {
    shapes->arena_bytes = session_.arena_bytes({entry_, inputs, outputs});
    const std::array extent = {static_cast<int64_t>(shapes->arena_bytes)};
    shapes->allocations.push_back(allocation_of(extent, arena_type_.get()));
  }
  return shapes;
}

Reference TorchCaller::call(PyObject *inputs) {
  const Py_ssize_t input_count = PyTuple_Size(inputs);
  const Py_ssize_t output_count = PyTuple_Size(outputs_.get());
  if (input_count <= 0) {  // Then nothing says where the caller wants the outputs.
    PyErr_Clear();
    return nullptr;
  }
  std::vector<frit_tensor> tensors(input_count + output_count);
  for (Py_ssize_t index = 0; index < input_count; ++index) {
    const std::optional<frit_tensor> tensor = torch_.dense(item_of(inputs, index), device_);
    if (!tensor) {
      return nullptr;
    }
    tensors[index] = *tensor;
  }
  host::Call call{entry_, std::span(tensors).first(input_count),
                  std::span(tensors).last(output_count)};
  if (!last_shapes_ || !last_shapes_->fit(call.inputs)) {
    last_shapes_ = infer_shapes(call.inputs);
  }
  const std::shared_ptr<const Shapes> shapes = last_shapes_;

  Reference results = owned(PyTuple_New(output_count));
  for (Py_ssize_t index = 0; index < output_count; ++index) {
    PyObject *output =
        checked(PyObject_Call(allocate_.get(), shapes->allocations[index].get(), nullptr));
    PyTuple_SetItem(results.get(), index, output);
    // It is on PyTorch's current GPU, which may be another.
    const std::optional<void *> data = torch_.data_of(output, device_);
    if (!data) {
      return nullptr;
    }
    call.outputs[index] = {.data = *data, .capacity = shapes->output_bytes[index]};
  }
  // PyTorch hands its memory on only to what comes later on the stream.
  Reference arena;
  if (shapes->arena_bytes > 0) {
    arena = owned(PyObject_Call(allocate_.get(), shapes->allocations.back().get(), nullptr));
    if (const std::optional<void *> data = torch_.data_of(arena.get(), device_)) {
      call.arena = {static_cast<std::byte *>(*data), shapes->arena_bytes};
    }
  }
  if (device_.place == dlpack::Place::cuda) {
    call.stream = torch_.current_stream(device_);
  } else {
    call.threads = {torch_.threads(), shares_openmp_with_torch()};
  }
  without_gil([&] { session_.run(call); });
  return results;
}

}  // namespace frit::python
