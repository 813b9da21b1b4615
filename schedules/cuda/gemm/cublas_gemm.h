#pragma once

#include <array>
#include <optional>

#include "ir/graph.h"
#include "schema/program.h"

namespace frit {

enum class LibraryUse : uint8_t { never, where_faster, always };

// The parameter by which a record gives a LibraryUse, and its values, the default first.
constexpr const char *library_parameter = "library";
inline constexpr std::array library_values = {1, 0, 2};

// If the kernel is no more than cuBLASLt does, and some call should go there.
std::optional<runtime::Gemm<Dim>> as_cublas_gemm(const Graph &kernel, LibraryUse use);

}  // namespace frit
