#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/regions.h"

namespace frit {

// What a builder knows of its entry that the graph does not say yet.
struct EntryNotes {
  struct OpenRegion {
    Value region = 0;
    std::optional<Dim> step;  // of a loop
  };
  struct BoundSize {
    Dim symbol;
    Value region = outermost;
  };

  std::vector<OpenRegion> open_regions;  // the outermost first
  Definers definers;
  std::map<std::string, std::string> stems;  // the name by which a user bounds each symbol

  // Equal computations have one number, and so their sizes one symbol.
  std::unordered_map<std::string, Value> numbers_by_key;
  std::vector<Value> numbers;
  std::map<Value, BoundSize> sizes;

  // Those of `require` nodes, which are added as their region closes.
  std::vector<Attributes> requirements;
  // Ranges of nodes whose checks are seen to, or were given up with them.
  std::vector<std::pair<Value, Value>> settled;

  // The source has checked its shapes by facts that the builder lacks, such as that one size
  // divides another. So what cannot be proved of any size is left to the call, as for those of the
  // data.
  bool source_checks_shapes = false;

  int64_t seeds = 0;  // that a call draws
};

}  // namespace frit
