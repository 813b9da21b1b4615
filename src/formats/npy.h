#pragma once

#include <filesystem>

#include "ir/tensor.h"

// NumPy's .npy files, little-endian. NumPy has no bf16, so that is two opaque bytes ("V2"), as the
// ml_dtypes package saves it.

namespace frit {

// Takes either order of elements. Throws an Error if the file is broken.
Tensor read_npy(const std::filesystem::path &path);
void write_npy(const std::filesystem::path &path, const Tensor &tensor);

}  // namespace frit
