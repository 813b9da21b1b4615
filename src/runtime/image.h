#pragma once

#include <cstddef>
#include <cstdint>

#include "frit/runtime.h"

// What joins the runtime, which is compiled once, to one artifact. The artifact's generated C file
// defines the data, and its NAME_api calls the function.
extern "C" {

// The model as it was compiled for one architecture.
struct frit_image_variant {
  // As --arch spells it. For PTX, "compute_" takes the place of "sm_".
  const char *architecture;
  const char *program;  // JSON, terminated
  const std::byte *constants;
  // Each kernel's code: a function on a CPU, and a cubin or PTX on CUDA.
  void *const *kernels;
};

extern const char frit_image_name[];
// JSON, terminated: what all variants have in common.
extern const char frit_image_plan[];
extern const frit_image_variant frit_image_variants[];
extern const size_t frit_image_variant_count;

const frit_api *frit_runtime_table(uint32_t version);
}
