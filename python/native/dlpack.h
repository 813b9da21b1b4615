#pragma once

#include <Python.h>

#include <cstdint>

// What Frit uses of DLPack's binary interface, from version 1.3 on. With it, reading a tensor is
// one call of a C function, and the extension needs none of PyTorch's headers or libraries.

namespace frit::python::dlpack {

constexpr uint32_t major_version = 1;
constexpr const char *exchange_capsule = "dlpack_exchange_api";

enum class Place : int32_t { cpu = 1, cuda = 2 };  // NOLINT(performance-enum-size)

struct View {
  void *data;
  Place place;
  int32_t ordinal;
  int32_t rank;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides;  // in elements
  uint64_t byte_offset;
};

// Each function returns 0, or sets Python's error.
struct Exchange {
  uint32_t major;
  uint32_t minor;
  const void *earlier_version;
  const void *allocate;
  const void *export_owned;
  const void *import_owned;
  int (*view_of)(PyObject *tensor, View *view);
  int (*current_stream)(Place place, int32_t ordinal, void **stream);
};

}  // namespace frit::python::dlpack
