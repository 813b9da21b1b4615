#pragma once

#include <cstdint>

namespace frit {

// Where a buffer lies, given an `index` and an `offset`.
enum class Space : uint8_t {
  input,     // `index` of the entry's inputs
  output,    // `index` of the entry's outputs
  state,     // `index` of the plan's states
  weight,    // `index` of the plan's weights, as the file has it
  constant,  // `index` of the plan's constants
  prepared,  // at `offset` of the block that `prepare` fills when the model loads
  arena,     // at `offset` of the running sequence's arena
  variable,  // at `offset` of variable `index`, which holds a value from one sequence to another
};

}  // namespace frit
