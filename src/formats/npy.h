#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/tensor.h"

// NumPy's .npy files, little-endian. NumPy has no bf16, so that is two opaque bytes ("V2"), as the
// ml_dtypes package saves it.

namespace frit {

// Takes either order of elements. Throws an Error if the file is broken.
// Opaque bytes may be either float of 8 bits, and are the `wanted` one.
Tensor read_npy(const std::filesystem::path &path, ElementType wanted = ElementType::f8e4m3);
// The arrays of a .npz file, by name.
std::map<std::string, Tensor> read_npz(const std::filesystem::path &path);
void write_npy(const std::filesystem::path &path, const Tensor &tensor);

}  // namespace frit
