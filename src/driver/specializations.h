#pragma once

#include <string>
#include <vector>

#include "artifact/contents.h"

namespace frit {

// Appends to the model, for each of `sizes` and each entry that has one of its dimensions, a copy
// of the entry at those sizes. Returns what each copy is, in the order of their entries.
std::vector<Specialization> add_specializations(Model &model,
                                                const std::vector<SymbolValues> &sizes);

// "batch=1,seq=128"
std::string text_of(const SymbolValues &sizes);

}  // namespace frit
