#pragma once

#include <cstddef>
#include <cstdint>

// What keeps a damaged or enormous model from taking all of a machine's time or memory. Each is
// checked before the work that it bounds. docs/limits.md lists them.

namespace frit::limits {

// In one graph, with its views, weights and constants.
constexpr int64_t nodes = 500'000;
constexpr size_t rank = 64;
// Of an attribute, in the text form.
constexpr size_t items_in_a_list = 4096;
// Of parentheses in an expression.
constexpr int nesting = 200;

// A dimension or an index is a polynomial, which each product can square.
constexpr size_t terms_in_a_product = 1024;
constexpr size_t factors_in_a_term = 64;
constexpr size_t expression_characters = 1 << 16;

// Kernels index with 32 bits.
constexpr int64_t tensor_elements = INT32_MAX;
// Of an arena, of the prepared weights, and of the state.
constexpr int64_t block_bytes = int64_t{1} << 40;

// Folding bakes its results into the library. What is past these is computed at load instead.
constexpr int64_t elements_in_a_fold = 4096;
constexpr int64_t elements_in_all_folds = 1 << 22;

}  // namespace frit::limits
