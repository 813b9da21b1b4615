#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "reference/interpreter.h"

namespace frit::support {

// Parses the lines of one entry, which may use the dimensions `n` (1..32) and `m` (0..8). A line
// `%a = filled f32[n, 2] 0.5` is short for a scalar constant and its broadcast.
Graph parse_body(std::string_view body);

// `text` with every `from` replaced. Throws if there is none, so that no variant is the original.
std::string replaced(std::string text, std::string_view from, std::string_view to);

// The ops that compute something in a call, in order: "matmul add gelu".
std::string work_of(const Graph &graph);

// Inputs and weights that depend on their name and `seed` alone. Floats are multiples of 1/16 in
// [-2, 2], which every float type holds exactly, and integers are in [-9, 9].
Arguments random_arguments(const Graph &graph, const SymbolValues &symbols, uint64_t seed);

// `tensor`, a float tensor, with one element changed.
Tensor with_element(const Tensor &tensor, int64_t position, double value);

// The first way in which the tensors differ, or "". Finite floats may differ by `tolerance`.
std::string difference(const Tensor &expected, const Tensor &actual, double tolerance);

}  // namespace frit::support
