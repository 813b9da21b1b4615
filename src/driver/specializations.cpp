#include "driver/specializations.h"

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "passes/fix_symbols.h"

namespace frit {
namespace {

// Those of `sizes` that the entry has.
SymbolValues sizes_in(const Entry &entry, const SymbolValues &sizes) {
  SymbolValues own;
  for (const auto &[name, range] : entry.graph.symbols()) {
    const auto size = sizes.find(name);
    if (size == sizes.end()) {
      continue;
    }
    if (size->second < range.min || size->second > range.max) {
      fail("--specialize has {}={}, which is outside the range of that dimension, {}..{}", name,
           size->second, range.min, range.max == Range::unbounded ? "" : std::to_string(range.max));
    }
    own.insert(*size);
  }
  return own;
}

}  // namespace

std::vector<Specialization> add_specializations(Model &model,
                                                const std::vector<SymbolValues> &sizes) {
  const size_t general_entries = model.entries.size();
  std::vector<Specialization> added;
  std::set<std::string> used;
  for (size_t index = 0; index < general_entries; ++index) {
    for (const SymbolValues &given : sizes) {
      const Specialization next{index, sizes_in(model.entries[index], given)};
      for (const auto &[name, size] : next.sizes) {
        used.insert(name);
      }
      if (!next.sizes.empty() && std::ranges::count(added, next) == 0) {
        const Entry &entry = model.entries[index];
        model.entries.push_back(
            {entry.name + "@" + text_of(next.sizes), fix_symbols(entry.graph, next.sizes)});
        added.push_back(next);
      }
    }
  }
  for (const SymbolValues &given : sizes) {
    for (const auto &[name, size] : given) {
      if (!used.contains(name)) {
        fail("--specialize names '{}', which is no dimension of the model that has a range", name);
      }
    }
  }
  return added;
}

std::string text_of(const SymbolValues &sizes) {
  std::string text;
  for (const auto &[name, size] : sizes) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, size);
  }
  return text;
}

}  // namespace frit
