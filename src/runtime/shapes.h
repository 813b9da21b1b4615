#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frit/runtime.h"
#include "schema/evaluate.h"

namespace frit::runtime {

// As `evaluate_steps` does.
bool evaluate(const Sequence &sequence, std::span<const frit_tensor> inputs, Values &values,
              std::span<const int64_t> bound = {});

// The same for a sequence of an entry with control flow. It throws if a tensor would be too large.
void evaluate_bound(const Entry &entry, const Sequence &sequence, const frit_call &call,
                    std::span<const int64_t> bound, Values &values);

// The entry that a call names, once its counts, and its inputs' types and ranks, are checked.
const Entry &checked_entry(const Program &program, const frit_call *call);

// Evaluates an entry for a call that has passed `checked_entry`, and throws unless the inputs'
// shapes are ones that it was compiled for. `values` is left empty if so.
void bind_shapes(const Entry &entry, const frit_call &call, Values &values);

// Whether `values` were bound to the shapes that this call has.
bool shapes_are_bound(const Entry &entry, const frit_call &call, const Values &values);

// Sets the type, rank and extents of each output.
void describe_outputs(std::span<const Port> outputs, const frit_call &call, const Values &values);

// The same before any data are read, with the capacity of each output that has no memory yet.
void bound_outputs(const Entry &entry, const frit_call &call, const Values &values);

// Each throws unless those tensors are there, aligned and large enough. No output may overlap
// anything.
void check_inputs(const Entry &entry, const frit_call &call, const Values &values);
void check_outputs(std::span<const Port> outputs, const Entry &entry, const frit_call &call,
                   const Values &entry_values, const Values &values, size_t state_bytes);

}  // namespace frit::runtime
