#pragma once

#include <Python.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <vector>

// Python's objects, with exceptions in place of null results.

namespace frit::python {

// Python's error is set already.
struct PythonError : std::exception {};

inline PyObject *checked(PyObject *object) {
  if (object == nullptr) {
    throw PythonError();
  }
  return object;
}

struct Release {
  void operator()(PyObject *object) const { Py_DecRef(object); }
};

using Reference = std::unique_ptr<PyObject, Release>;

inline Reference owned(PyObject *object) {
  return Reference(checked(object));
}

inline int64_t integer_of(PyObject *object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    throw PythonError();
  }
  return value;
}

inline void *address_of(PyObject *object) {
  void *address = PyLong_AsVoidPtr(object);
  if (address == nullptr && PyErr_Occurred() != nullptr) {
    throw PythonError();
  }
  return address;
}

inline std::span<const char> bytes_of(PyObject *object) {
  char *data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &data, &size) != 0) {
    throw PythonError();
  }
  return {data, static_cast<size_t>(size)};
}

inline PyObject *item_of(PyObject *tuple, Py_ssize_t index) {
  return checked(PyTuple_GetItem(tuple, index));
}

inline std::vector<int64_t> integers_of(PyObject *tuple) {
  std::vector<int64_t> integers;
  for (Py_ssize_t index = 0; index < PyTuple_Size(tuple); ++index) {
    integers.push_back(integer_of(item_of(tuple, index)));
  }
  return integers;
}

// How many threads are in a `WithoutGil`. Only one that holds the GIL can add to it.
inline std::atomic<int> threads_without_gil = 0;

// Lets other threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() {
    ++threads_without_gil;
    thread_ = PyEval_SaveThread();
  }
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() {
    --threads_without_gil;
    PyEval_RestoreThread(thread_);
  }

 private:
  PyThreadState *thread_;
};

template <typename Work>
auto without_gil(const Work &work) {
  const WithoutGil released;
  return work();
}

inline Reference tuple_of(std::span<const int64_t> integers) {
  Reference tuple = owned(PyTuple_New(std::ssize(integers)));
  for (Py_ssize_t index = 0; index < std::ssize(integers); ++index) {
    PyTuple_SetItem(tuple.get(), index, checked(PyLong_FromLongLong(integers[index])));
  }
  return tuple;
}

// A capsule owns an object of a class that has a `capsule_name`.
template <typename Held>
inline constexpr const char *capsule_name = nullptr;

template <typename Held>
Held &held_by(PyObject *capsule) {
  void *held = PyCapsule_GetPointer(capsule, capsule_name<Held>);
  if (held == nullptr) {
    throw PythonError();
  }
  return *static_cast<Held *>(held);
}

template <typename Held>
PyObject *capsule_of(std::unique_ptr<Held> held) {
  return PyCapsule_New(held.release(), capsule_name<Held>, [](PyObject *capsule) {
    delete static_cast<Held *>(PyCapsule_GetPointer(capsule, capsule_name<Held>));
  });
}

}  // namespace frit::python
