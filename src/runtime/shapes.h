#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frit/runtime.h"
#include "schema/evaluate.h"

namespace frit::runtime {

// As `evaluate_steps` does.
bool evaluate(const Sequence &sequence, std::span<const frit_tensor> inputs, Values &values);

// The entry that a call names, once its counts, and its inputs' types and ranks, are checked.
const Entry &checked_entry(const Program &program, const frit_call *call);

// Evaluates an entry for a call that has passed `checked_entry`, and throws unless the inputs'
// shapes are ones that it was compiled for. `values` is left empty if so.
void bind_shapes(const Entry &entry, const frit_call &call, Values &values);

// Whether `values` were bound to the shapes that this call has.
bool shapes_are_bound(const Entry &entry, const frit_call &call, const Values &values);

// Sets the type, rank and extents of each output.
void describe_outputs(const Entry &entry, const frit_call &call, const Values &values);

// Throws unless each tensor is there, aligned and large enough, and no output overlaps anything.
void check_buffers(const Entry &entry, const frit_call &call, const Values &values,
                   size_t state_bytes);

}  // namespace frit::runtime
