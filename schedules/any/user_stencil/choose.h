#pragma once

#include <cstdint>

// The default of a user's layer that is neither pointwise nor a fold of rows, on either target.
//
// The output is cut into tiles. An operand that is computed, and read through a window, is computed
// once for each tile, and a fold or a scan once for all the elements that share it. The group's
// role "operand" has the operands, whose reads are all clamped, and "update" has the layer's Funcs
// that have updates.

namespace frit {

// An operand whose window holds more elements is computed where it is read.
constexpr int64_t largest_staged_window = 128;

}  // namespace frit
