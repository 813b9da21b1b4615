#pragma once

#include <string>
#include <vector>

#include "artifact/contents.h"

namespace frit {

// Appends to the model, for each of `sizes` and each entry that has one of its dimensions, a copy
// of the entry at those sizes. Returns what each copy is, in the order of their entries.
//
// An entry that is named "ENTRY@seq=1" is the model's own graph for those sizes of ENTRY. It comes
// before the copies, and so a call prefers it.
std::vector<Specialization> add_specializations(Model &model,
                                                const std::vector<SymbolValues> &sizes);

// "batch=1,seq=128"
std::string text_of(const SymbolValues &sizes);

}  // namespace frit
