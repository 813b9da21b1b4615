// frit._native: sessions of loaded artifacts. `_native.pyi` describes each function.

#include "objects.h"

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "forks.h"
#include "host/safetensors_header.h"
#include "host/session.h"
#include "interrupts.h"
#include "runtime/support/failure.h"
#include "runtime/support/forks.h"
#include "schema/types.h"
#include "torch_caller.h"
#include "torch_tensors.h"

namespace frit::python {

template <>
inline constexpr const char *capsule_name<host::Session> = "frit.Session";
template <>
inline constexpr const char *capsule_name<TorchTensors> = "frit.TorchTensors";
template <>
inline constexpr const char *capsule_name<TorchCaller> = "frit.TorchCaller";

namespace {

using host::Session;
using Arguments = std::span<PyObject *const>;

PyObject *error_class = nullptr;
PyObject *index_error_class = nullptr;
PyObject *data_ptr_name = nullptr;
PyObject *shape_name = nullptr;

// The tensors of one call. The arrays whose memory they point to are held by the caller.
class Tensors {
 public:
  explicit Tensors(size_t count) {
    tensors_.reserve(count);
    shapes_.reserve(count);
  }

  std::span<frit_tensor> all() { return tensors_; }

  frit_tensor &add(int64_t rank) {
    int64_t *shape = shapes_.emplace_back(rank).data();
    return tensors_.emplace_back(frit_tensor{.shape = shape, .rank = static_cast<int32_t>(rank)});
  }

 private:
  std::vector<frit_tensor> tensors_;
  std::vector<std::vector<int64_t>> shapes_;
};

// Of a contiguous NumPy array or torch tensor.
void *data_of(PyObject *array) {
  if (PyObject_CheckBuffer(array) == 0) {
    return address_of(owned(PyObject_CallMethodObjArgs(array, data_ptr_name, nullptr)).get());
  }
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) != 0) {
    throw PythonError();
  }
  void *data = view.buf;
  PyBuffer_Release(&view);
  return data;
}

void add_input(Tensors &inputs, PyObject *array, PyObject *type_code) {
  const Reference shape = owned(PyObject_GetAttr(array, shape_name));
  frit_tensor &tensor = inputs.add(PyTuple_Size(shape.get()));
  tensor.data = data_of(array);
  tensor.type = static_cast<int32_t>(integer_of(type_code));
  for (int axis = 0; axis < tensor.rank; ++axis) {
    tensor.shape[axis] = integer_of(item_of(shape.get(), axis));
  }
  tensor.capacity = host::bytes_in(tensor);
}

// Of a list of pairs: a contiguous array, and the code of its type.
Tensors tensors_of(PyObject *list) {
  const Py_ssize_t count = PyList_Size(list);
  Tensors tensors(count);
  for (Py_ssize_t index = 0; index < count; ++index) {
    PyObject *pair = checked(PyList_GetItem(list, index));
    add_input(tensors, item_of(pair, 0), item_of(pair, 1));
  }
  return tensors;
}

host::Threads threads_of(PyObject *count) {
  return {static_cast<int>(integer_of(count)), shares_openmp_with_torch()};
}

// The outputs of one call, each from its own function of a shape.
class Outputs {
 public:
  explicit Outputs(PyObject *wanted) : wanted_(wanted), tensors_(PyTuple_Size(wanted)) {
    for (Py_ssize_t index = 0; index < PyTuple_Size(wanted); ++index) {
      tensors_.add(integer_of(item_of(item_of(wanted, index), 0)));
    }
    arrays_.resize(all().size());
    shapes_.resize(all().size());
  }

  std::span<frit_tensor> all() { return tensors_.all(); }

  // Gives one an array of the shape that its tensor has now, and returns that which it had.
  Reference allocate(size_t index) {
    frit_tensor &tensor = all()[index];
    shapes_[index].assign(tensor.shape, tensor.shape + tensor.rank);
    PyObject *function = item_of(item_of(wanted_, static_cast<Py_ssize_t>(index)), 1);
    Reference array =
        owned(PyObject_CallFunctionObjArgs(function, tuple_of(shapes_[index]).get(), nullptr));
    tensor.data = data_of(array.get());
    tensor.capacity = host::bytes_in(tensor);
    return std::exchange(arrays_[index], std::move(array));
  }

  bool has_its_shape(size_t index) { return std::ranges::equal(shapes_[index], shape_of(index)); }
  std::span<int64_t> shape_of(size_t index) {
    return {all()[index].shape, static_cast<size_t>(all()[index].rank)};
  }

  PyObject *release() {
    Reference tuple = owned(PyTuple_New(std::ssize(arrays_)));
    for (Py_ssize_t index = 0; index < std::ssize(arrays_); ++index) {
      PyTuple_SetItem(tuple.get(), index, arrays_[index].release());
    }
    return tuple.release();
  }

 private:
  PyObject *wanted_;
  Tensors tensors_;
  std::vector<Reference> arrays_;
  std::vector<std::vector<int64_t>> shapes_;  // of the arrays
};

// A bound may be far above any output, so none starts out larger than this. The call writes nothing
// unless all have room, and so can be made again.
void shrink_to_first_guess(frit_tensor &output) {
  constexpr uint64_t most_bytes = 64 << 20;
  for (uint64_t bytes = output.capacity; bytes > most_bytes || host::bytes_in(output) != bytes;) {
    *std::max_element(output.shape, output.shape + output.rank) /= 2;
    bytes = host::bytes_in(output);
  }
}

// Returns false if the call must be made again: an output had too little room, or it was stopped
// for a signal whose handler raised nothing.
bool try_control_flow(Session &session, host::Call call, bool on_host, Outputs &outputs) {
  try {
    const Interruptible interruptible;
    call.stop = interruptible.flag();
    without_gil([&] { on_host ? session.run_on_host(call) : session.run(call); });
    return true;
  } catch (const runtime::Failure &failure) {
    if (PyErr_CheckSignals() != 0) {
      throw PythonError();
    }
    bool may_pass = failure.status() == FRIT_STOPPED;
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      if (host::bytes_in(call.outputs[index]) > call.outputs[index].capacity) {
        outputs.allocate(index);
        may_pass = true;
      }
    }
    if (!may_pass) {
      throw;
    }
    return false;
  }
}

// For the outputs that are `bounded`, `infer_shapes` gave only a bound.
void run_control_flow(Session &session, const host::Call &call, bool on_host, Outputs &outputs,
                      const std::vector<int64_t> &bounded) {
  for (const int64_t index : bounded) {
    shrink_to_first_guess(call.outputs[index]);
  }
  for (size_t index = 0; index < call.outputs.size(); ++index) {
    outputs.allocate(index);
  }
  while (!try_control_flow(session, call, on_host, outputs)) {
  }
  for (size_t index = 0; index < call.outputs.size(); ++index) {
    if (!outputs.has_its_shape(index)) {
      const frit_tensor &output = call.outputs[index];
      const auto *from = static_cast<const std::byte *>(output.data);
      const Reference roomy = outputs.allocate(index);
      if (on_host) {
        std::copy_n(from, output.capacity, static_cast<std::byte *>(output.data));
      } else {
        session.memory().copy(output.data, from, output.capacity, call.stream);
      }
    }
  }
}

PyObject *run(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  const bool on_host = arguments[4] == Py_None;
  Tensors inputs = tensors_of(arguments[2]);
  Outputs outputs(arguments[3]);
  const host::Call call{static_cast<uint32_t>(integer_of(arguments[1])), inputs.all(),
                        outputs.all(), on_host ? nullptr : address_of(arguments[4]),
                        threads_of(arguments[5])};
  session.infer_shapes(call);
  if (arguments[6] != Py_None) {
    run_control_flow(session, call, on_host, outputs, integers_of(arguments[6]));
    return outputs.release();
  }
  for (size_t index = 0; index < call.outputs.size(); ++index) {
    outputs.allocate(index);
  }
  without_gil([&] { on_host ? session.run_on_host(call) : session.run(call); });
  return outputs.release();
}

PyObject *run_list(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  const std::vector<int64_t> lengths = integers_of(arguments[1]);
  std::vector<void *> addresses;
  for (Py_ssize_t index = 0; index < PyTuple_Size(arguments[2]); ++index) {
    addresses.push_back(address_of(item_of(arguments[2], index)));
  }
  const runtime::MultiTensorCall list{static_cast<uint32_t>(lengths.size()), lengths.data(),
                                      addresses.data(), address_of(arguments[3])};
  const host::Threads threads = threads_of(arguments[4]);
  without_gil([&] { session.run(list, threads); });
  return Py_NewRef(Py_None);
}

host::Library library_of(PyObject *parts) {
  return {bytes_of(item_of(parts, 0)), bytes_of(item_of(parts, 1)).data(),
          bytes_of(item_of(parts, 2)).data()};
}

// A place is the ordinal of a GPU, or -1 for the host.
template <typename Weights>
std::unique_ptr<Session> open_session(host::Library library, PyObject *place, Weights weights) {
  const auto ordinal = static_cast<int>(integer_of(place));
  weights.device = std::max(ordinal, 0);
  return without_gil([&] {
    return std::make_unique<Session>(
        std::make_shared<host::LoadedModel>(std::move(library), ordinal >= 0, weights));
  });
}

PyObject *load(Arguments arguments) {
  frit_weights weights{.size = sizeof(frit_weights)};
  if (arguments[2] != Py_None) {
    weights.path = bytes_of(arguments[2]).data();
  }
  if (arguments[3] != Py_None) {
    weights.data = bytes_of(arguments[3]).data();
    weights.bytes = bytes_of(arguments[3]).size();
  }
  return capsule_of(open_session(library_of(arguments[0]), arguments[1], weights));
}

PyObject *load_tensors(Arguments arguments) {
  host::Library library = library_of(arguments[0]);
  Tensors tensors = tensors_of(arguments[2]);
  const frit_weight_tensors weights{.size = sizeof(frit_weight_tensors),
                                    .tensors = tensors.all().data(),
                                    .count = static_cast<uint32_t>(tensors.all().size()),
                                    .on_device = arguments[3] == Py_True ? 1 : 0,
                                    .borrowed = arguments[4] == Py_True ? 1 : 0};
  return capsule_of(open_session(std::move(library), arguments[1], weights));
}

template <typename Fill>
Reference filled_bytes(size_t count, const Fill &fill) {
  Reference bytes = owned(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(count)));
  auto *data = reinterpret_cast<std::byte *>(PyBytes_AsString(bytes.get()));
  without_gil([&] { fill(data); });
  return bytes;
}

PyObject *save(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  const Reference snapshot = filled_bytes(session.model().snapshot_bytes(),
                                          [&](std::byte *to) { session.model().save(to); });
  const Reference state =
      filled_bytes(session.state_bytes(), [&](std::byte *to) { session.save_state(to); });
  return PyTuple_Pack(2, snapshot.get(), state.get());
}

PyObject *restore(Arguments arguments) {
  auto session = open_session(library_of(arguments[0]), arguments[1],
                              host::Snapshot{std::as_bytes(bytes_of(arguments[2]))});
  session->restore_state(std::as_bytes(bytes_of(arguments[3])));
  return capsule_of(std::move(session));
}

PyObject *safetensors_header(Arguments arguments) {
  std::vector<host::SafetensorsEntry> entries(PyTuple_Size(arguments[0]));
  for (Py_ssize_t index = 0; index < std::ssize(entries); ++index) {
    PyObject *row = item_of(arguments[0], index);
    auto &[name, type, shape, bytes] = entries[index];
    name.assign(bytes_of(item_of(row, 0)).data(), bytes_of(item_of(row, 0)).size());
    type = type_with(&TypeInfo::code, static_cast<int32_t>(integer_of(item_of(row, 1)))).value();
    shape = integers_of(item_of(row, 2));
    bytes = integer_of(item_of(row, 3));
  }
  const std::string header = host::safetensors_header(entries);
  return PyBytes_FromStringAndSize(header.data(), std::ssize(header));
}

PyObject *torch_tensors(Arguments arguments) {
  return capsule_of(std::make_unique<TorchTensors>(arguments[0]));
}

PyObject *stamp(Arguments arguments) {
  return PyLong_FromUnsignedLongLong(held_by<TorchTensors>(arguments[0]).stamp(arguments[1]));
}

PyObject *torch_caller(Arguments arguments) {
  return capsule_of(std::make_unique<TorchCaller>(
      held_by<TorchTensors>(arguments[0]), held_by<Session>(arguments[1]), arguments[1],
      static_cast<uint32_t>(integer_of(arguments[2])), arguments[3], arguments[4], arguments[5]));
}

PyObject *call(Arguments arguments) {
  Reference results = held_by<TorchCaller>(arguments[0]).call(arguments[1]);
  return results ? results.release() : Py_NewRef(Py_None);
}

PyObject *fork(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  return capsule_of(without_gil([&] { return session.fork(); }));
}

// By their fault words. They are used only under the GIL.
std::vector<std::pair<const volatile int32_t *, Session *>> &watched_sessions() {
  static std::vector<std::pair<const volatile int32_t *, Session *>> sessions;
  return sessions;
}

PyObject *watch(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  if (const volatile int32_t *word = session.fault_word()) {
    watched_sessions().emplace_back(word, &session);
  }
  return Py_NewRef(Py_None);
}

PyObject *unwatch(Arguments arguments) {
  const Session *session = &held_by<Session>(arguments[0]);
  std::erase_if(watched_sessions(), [&](const auto &each) { return each.second == session; });
  return Py_NewRef(Py_None);
}

PyObject *raise_watched_faults(Arguments /*arguments*/) {
  for (const auto &[word, session] : watched_sessions()) {
    if (*word != 0) {
      session->wait();
    }
  }
  return Py_NewRef(Py_None);
}

PyObject *seed(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  const auto value = static_cast<uint64_t>(integer_of(arguments[1]));
  without_gil([&] { session.seed(value); });
  return Py_NewRef(Py_None);
}

PyObject *connect(Arguments arguments) {
  held_by<Session>(arguments[0])
      .connect(static_cast<int>(integer_of(arguments[1])),
               static_cast<int>(integer_of(arguments[2])),
               static_cast<const frit_transport *>(address_of(arguments[3])),
               integer_of(arguments[4]) != 0);
  return Py_NewRef(Py_None);
}

PyObject *is_forked_child(Arguments /*arguments*/) {
  return PyBool_FromLong(runtime::is_forked_child() ? 1 : 0);
}

template <void (Session::*method)()>
PyObject *call_method(Arguments arguments) {
  Session &session = held_by<Session>(arguments[0]);
  without_gil([&] { (session.*method)(); });
  return Py_NewRef(Py_None);
}

// Checks the count of arguments, and turns exceptions into Python's.
template <PyObject *(*function)(Arguments), Py_ssize_t count>
PyObject *guarded(PyObject * /*module*/, PyObject *const *arguments, Py_ssize_t given) {
  if (given != count) {
    return PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", count, given);
  }
  try {
    return function({arguments, count});
  } catch (const PythonError &) {
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  } catch (const runtime::Failure &failure) {
    const bool is_index = failure.status() == FRIT_INDEX_OUT_OF_RANGE;
    return PyErr_Format(is_index ? index_error_class : error_class, "%s", failure.what());
  } catch (const std::exception &error) {
    return PyErr_Format(error_class, "%s", error.what());
  }
}

template <PyObject *(*function)(Arguments), Py_ssize_t count>
PyMethodDef method(const char *name) noexcept {
  // Python tells the kinds of function apart by the flag.
  const auto erased = reinterpret_cast<void (*)()>(guarded<function, count>);
  return {name, reinterpret_cast<PyCFunction>(erased), METH_FASTCALL, nullptr};
}

std::array methods = {method<load, 4>("load"),
                      method<load_tensors, 5>("load_tensors"),
                      method<save, 1>("save"),
                      method<restore, 4>("restore"),
                      method<safetensors_header, 1>("safetensors_header"),
                      method<run, 7>("run"),
                      method<run_list, 5>("run_list"),
                      method<torch_tensors, 1>("torch_tensors"),
                      method<stamp, 2>("stamp"),
                      method<torch_caller, 6>("torch_caller"),
                      method<call, 2>("call"),
                      method<fork, 1>("fork"),
                      method<seed, 2>("seed"),
                      method<connect, 5>("connect"),
                      method<is_forked_child, 0>("is_forked_child"),
                      method<call_method<&Session::reset>, 1>("reset"),
                      method<call_method<&Session::wait>, 1>("wait"),
                      method<watch, 1>("watch"),
                      method<unwatch, 1>("unwatch"),
                      method<raise_watched_faults, 0>("raise_watched_faults"),
                      PyMethodDef{}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "frit._native", nullptr, -1, methods.data()};

Reference type_table() {
  Reference table = owned(PyList_New(0));
  for (const TypeInfo &type : element_types) {
    // Each name is a whole literal, and so is terminated.
    const Reference row =
        owned(Py_BuildValue("sis", type.name.data(), type.code, type.python_name.data()));
    PyList_Append(table.get(), row.get());
  }
  return table;
}

PyObject *create_module(Arguments /*arguments*/) {
  Reference module = owned(PyModule_Create(&definition));
  watch_forks();
  data_ptr_name = checked(PyUnicode_InternFromString("data_ptr"));
  shape_name = checked(PyUnicode_InternFromString("shape"));
  error_class = checked(PyErr_NewExceptionWithDoc("frit.Error", "What every refusal raises.",
                                                  PyExc_RuntimeError, nullptr));
  index_error_class = checked(PyErr_NewExceptionWithDoc(
      "frit._native.BadIndexError", "An index out of range.",
      owned(PyTuple_Pack(2, error_class, PyExc_IndexError)).get(), nullptr));
  if (PyModule_AddObjectRef(module.get(), "Error", error_class) != 0 ||
      PyModule_AddObjectRef(module.get(), "BadIndexError", index_error_class) != 0 ||
      PyModule_AddObjectRef(module.get(), "TYPES", type_table().get()) != 0) {
    throw PythonError();
  }
  return module.release();
}

}  // namespace
}  // namespace frit::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(bugprone-reserved-identifier): Python sets the name.
  return frit::python::guarded<frit::python::create_module, 0>(nullptr, nullptr, 0);
}
