#include "runtime/support/cuda_driver.h"

#include <dlfcn.h>

#include "runtime/support/failure.h"

namespace frit::runtime::cuda {
namespace {

template <typename Function>
void resolve(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "the NVIDIA driver is too old: it lacks ", symbol,
           "; install one for CUDA 12 or later");
  }
}

std::string describe(const Driver &functions, Result result) {
  const char *text = nullptr;
  functions.get_error_string(result, &text);
  return join(text == nullptr ? "unknown error" : text, " (CUDA error ", result, ")");
}

Driver open_driver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "a CUDA artifact needs the NVIDIA driver: ", dlerror());
  }
  Driver functions = {};
#define FRIT_CUDA(name, symbol, ...) resolve(library, #symbol, functions.name);
#include "runtime/support/cuda_driver.def"
#undef FRIT_CUDA
  if (const Result result = functions.initialize(0); result != 0) {
    refuse(FRIT_UNSUPPORTED_DEVICE,
           "cannot start the NVIDIA driver: ", describe(functions, result));
  }
  return functions;
}

}  // namespace

const Driver &driver() {
  static const Driver functions = open_driver();
  return functions;
}

void check(Result result, const char *action) {
  if (result != 0) {
    refuse(result == out_of_memory ? FRIT_OUT_OF_MEMORY : FRIT_DEVICE_ERROR, "cannot ", action,
           ": ", describe(driver(), result));
  }
}

int compute_capability(int ordinal) {
  int device = 0;
  if (const Result result = driver().get_device(&device, ordinal); result != 0) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "there is no CUDA device ", ordinal, ": ",
           describe(driver(), result));
  }
  int major = 0;
  int minor = 0;
  check(driver().get_device_attribute(&major, attribute_capability_major, device), "query the GPU");
  check(driver().get_device_attribute(&minor, attribute_capability_minor, device), "query the GPU");
  return 10 * major + minor;
}

}  // namespace frit::runtime::cuda
