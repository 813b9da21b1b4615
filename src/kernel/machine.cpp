#include "kernel/machine.h"

#include <algorithm>

#include "schema/collectives.h"

namespace frit {

double Link::microseconds(int operation, double bytes, int64_t ranks) const {
  const std::string_view name = collective_names.at(operation);
  const auto others = static_cast<double>(ranks - 1);
  const double share = others / (others + 1);
  const double sent = name == "all_gather"   ? others
                      : name == "all_reduce" ? 2 * share
                      : name == "broadcast"  ? std::min(others, 1.0)
                                             : share;
  return latency + sent * bytes / bytes_per_microsecond;
}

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
