#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/graph.h"

// The `.frit` text form. It holds no weight's values.
//
//   frit 1
//   dim rows 1..32
//   entry main {
//     %0 = input f32[rows, 8] name="x"
//     %1 = constant f32[] value={0.5}
//     %2 = reindex(%1) f32[rows, 8] indices=[]
//     %3 = multiply(%0, %2) f32[rows, 8] @"halve"
//     output y = %3
//   }
//   require_kernels() most=1
//
// A value may have any name after its `%`, `#` starts a comment, and `1..` is open above. A node
// may leave out a type and shape that follow from its operands. A directive names its layers
// in its parentheses.

namespace frit {

constexpr int text_format_version = 1;

std::string text_of(const Model &model);
// As a model with the one entry "main".
std::string text_of(const Graph &graph);

// Throws an Error that gives the line. The result is verified.
Model parse_model(std::string_view text);
// The only entry of a model.
Graph parse_graph(std::string_view text);
// The inverse of `Dim::text`, for an expression over `symbols` and the axes of `shape`.
Dim parse_dim(std::string_view text, const std::map<std::string, Range> &symbols,
              const Shape &shape = {});

}  // namespace frit
