#include "kernel/machine.h"

#include <algorithm>

namespace frit {

double nominal(const Dim &extent, const std::vector<int64_t> &axes) {
  SymbolValues symbols;
  extent.for_each_atom([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::symbol) {
      symbols[atom.name] = std::clamp<int64_t>(64, atom.range.min, atom.range.max);
    }
  });
  return static_cast<double>(extent.evaluate(symbols, axes));
}

}  // namespace frit
