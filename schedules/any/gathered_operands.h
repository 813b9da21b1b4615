#pragma once

#include <functional>
#include <optional>

#include "kernel/fusion.h"

// Operands that an index picks from a table: the pages of a cache, and the weights of experts.

namespace frit {

// Each is a family's `looks_up`.
bool looks_up_keys(const Graph &graph, const Node &anchor, Value gather);
bool looks_up_matrices(const Graph &graph, const Node &anchor, Value gather);

// Whether a gather picks the right operand of each of a matmul's batches.
bool picks_matrices(const Graph &graph, const Node &anchor);
// That operand as all the matrices that there are to pick, if they lie in an input.
std::optional<Operand> matrices_to_pick(const Fusion &fusion);

// A matmul of vectors, each by a matrix that an index picks, as a grouped GEMM: the vectors that
// have the same matrix are brought together, in groups of about `tile_rows` or more. `pack` gives
// the table [matrices, depth, columns] its layout. Nothing for any other matmul.
std::optional<Value> as_grouped_gemm(Graph &graph, const Node &matmul, int tile_rows,
                                     const std::function<Value(Value)> &pack = nullptr);

}  // namespace frit
