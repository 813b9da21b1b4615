#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "ir/graph.h"

namespace frit {

// A kernel that is no more than cuBLASLt does: left · right + bias + addend.
struct LibraryProduct {
  // In one of the kernel's buffers, as lines that start on 16-byte boundaries if the buffer does.
  struct Matrix {
    size_t argument = 0;
    Dim offset;                  // in bytes
    Dim stride;                  // between lines, in elements
    bool is_transposed = false;  // its lines are columns, and not rows
  };

  ElementType operand_type = ElementType::bf16;
  ElementType result_type = ElementType::bf16;
  Dim rows;
  Dim depth;
  Dim columns;
  Matrix left;
  Matrix right;
  Matrix result;
  std::optional<Matrix> bias;    // one row
  std::optional<Matrix> addend;  // laid out as the result is
  // The library serves a call at which this is not negative, and the kernel's own code the others.
  Dim slack;
};

enum class LibraryUse : uint8_t { never, where_faster, always };

// The parameter by which a record gives a LibraryUse, and its values, the default first.
constexpr const char *library_parameter = "library";
inline constexpr std::array library_values = {1, 0, 2};

struct LibraryChoice {
  bool is_open = false;                   // whether the kernel has that parameter
  std::optional<LibraryProduct> product;  // if some call may go to the library
};

std::optional<LibraryProduct> as_library_product(const Graph &kernel, LibraryUse use);

}  // namespace frit
