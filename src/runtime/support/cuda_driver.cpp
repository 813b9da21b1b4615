#include "runtime/support/cuda_driver.h"

#include <dlfcn.h>

#include "runtime/support/failure.h"

namespace frit::runtime::cuda {
namespace {

template <typename Function>
void resolve(void *library, const char *symbol, const char *release, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "the NVIDIA driver is too old: it lacks ", symbol,
           "; install one for CUDA ", release, " or later");
  }
}

std::string describe(const Driver &functions, Result result) {
  const char *text = nullptr;
  functions.get_error_string(result, &text);
  return join(text == nullptr ? "unknown error" : text, " (CUDA error ", result, ")");
}

void *open_library() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "a CUDA artifact needs the NVIDIA driver: ", dlerror());
  }
  return library;
}

Driver open_driver() {
  void *library = open_library();
  Driver functions = {};
#define FRIT_CUDA(name, symbol, ...) resolve(library, #symbol, "12", functions.name);
#include "runtime/support/cuda_driver.def"
#undef FRIT_CUDA
  if (const Result result = functions.initialize(0); result != 0) {
    refuse(FRIT_UNSUPPORTED_DEVICE,
           "cannot start the NVIDIA driver: ", describe(functions, result));
  }
  return functions;
}

HopperDriver open_hopper_driver() {
  void *library = open_library();
  HopperDriver functions = {};
#define FRIT_CUDA(name, symbol, ...) resolve(library, #symbol, "12.3", functions.name);
#include "runtime/support/cuda_hopper.def"
#undef FRIT_CUDA
  return functions;
}

int attribute_of(int ordinal, int attribute) {
  int device = 0;
  if (const Result result = driver().get_device(&device, ordinal); result != 0) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "there is no CUDA device ", ordinal, ": ",
           describe(driver(), result));
  }
  int value = 0;
  check(driver().get_device_attribute(&value, attribute, device), "query the GPU");
  return value;
}

}  // namespace

const Driver &driver() {
  static const Driver functions = open_driver();
  return functions;
}

const HopperDriver &hopper_driver() {
  static const HopperDriver functions = open_hopper_driver();
  return functions;
}

void check(Result result, const char *action) {
  if (result != 0) {
    refuse(result == out_of_memory ? FRIT_OUT_OF_MEMORY : FRIT_DEVICE_ERROR, "cannot ", action,
           ": ", describe(driver(), result));
  }
}

int compute_capability(int ordinal) {
  return 10 * attribute_of(ordinal, attribute_capability_major) +
         attribute_of(ordinal, attribute_capability_minor);
}

int count_multiprocessors(int ordinal) {
  return attribute_of(ordinal, attribute_multiprocessors);
}

}  // namespace frit::runtime::cuda
