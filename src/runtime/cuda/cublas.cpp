#include "runtime/cuda/cublas.h"

#include <dlfcn.h>

#include <string>

#include "runtime/support/failure.h"

namespace frit::runtime::cuda::cublas {
namespace {

template <typename... Parts>
[[noreturn]] void refuse_library(const Parts &...parts) {
  refuse(FRIT_UNSUPPORTED_DEVICE,
         "the model was compiled with --vendor-libraries, and needs cuBLASLt: ", parts...,
         ". Put the library of CUDA 12 or 13 on LD_LIBRARY_PATH, or compile without that option");
}

void *open_library() {
  constexpr std::array names = {"libcublasLt.so.13", "libcublasLt.so.12"};
  std::string reason;
  // One that the program has already, as PyTorch's is, spares it a second of hundreds of megabytes.
  for (const int search : {RTLD_NOLOAD, 0}) {
    for (const char *name : names) {
      if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | search)) {
        return library;
      }
      const char *error = dlerror();
      reason = search == 0 && reason.empty() && error != nullptr ? error : reason;
    }
  }
  refuse_library(reason);
}

template <typename Function>
void resolve(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function == nullptr) {
    refuse_library("the one found lacks ", symbol);
  }
}

Functions open_functions() {
  void *library = open_library();
  Functions opened = {};
#define FRIT_CUBLAS(name, symbol, ...) resolve(library, #symbol, opened.name);
#include "runtime/cuda/cublas.def"
#undef FRIT_CUBLAS
  return opened;
}

}  // namespace

const Functions &functions() {
  static const Functions opened = open_functions();
  return opened;
}

void require(Result status, const char *action) {
  constexpr Result allocation_failed = 3;
  if (status != 0) {
    refuse(status == allocation_failed ? FRIT_OUT_OF_MEMORY : FRIT_DEVICE_ERROR, "cuBLASLt cannot ",
           action, " (its status is ", status, ")");
  }
}

}  // namespace frit::runtime::cuda::cublas
