#pragma once

#include <cstddef>
#include <cstdint>

#include "frit/runtime.h"

// What joins the runtime, which is compiled once, to one artifact. The artifact's generated C file
// defines the data, and its NAME_api calls the function.
extern "C" {

// JSON, terminated.
extern const char frit_image_plan[];
extern const std::byte frit_image_constants[];
// For each architecture in turn, each kernel's code: a function on a CPU, and a cubin on CUDA.
extern void *const frit_image_kernels[];

const frit_api *frit_runtime_table(uint32_t version);
}
