#include "driver/specializations.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>

#include "ir/error.h"
#include "ir/regions.h"
#include "passes/fix_symbols.h"

namespace frit {
namespace {

// Those of `sizes` that the entry has.
SymbolValues sizes_in(const Entry &entry, const SymbolValues &sizes) {
  SymbolValues own;
  const Definers definers = definers_of(entry.graph);
  for (const auto &[name, range] : entry.graph.symbols()) {
    const auto size = sizes.find(name);
    if (size == sizes.end() || definers.contains(name)) {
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

// Of an entry named "ENTRY@batch=1,seq=1", if ENTRY is `general`. Otherwise there are none.
SymbolValues sizes_in_name(const std::string &name, const std::string &general) {
  SymbolValues sizes;
  if (name.starts_with(general + "@")) {
    std::istringstream text(name.substr(general.size() + 1));
    std::string dim;
    for (int64_t size = 0; std::getline(text, dim, '=') && text >> size; text.ignore()) {
      sizes[dim] = size;
    }
  }
  return name == general + "@" + text_of(sizes) ? sizes : SymbolValues();
}

// The types and shapes of its inputs and outputs, with -1 for an extent that the data decide.
std::vector<std::pair<ElementType, Shape>> ports_of(const Graph &graph) {
  const Definers definers = definers_of(graph);
  std::vector<std::pair<ElementType, Shape>> ports;
  for (const Value input : graph.nodes_of(Op::input)) {
    ports.emplace_back(graph[input].type, graph[input].shape);
  }
  for (const NamedValue &output : graph.outputs) {
    ports.emplace_back(graph[output.value].type, graph[output.value].shape);
    for (Dim &extent : ports.back().second) {
      extent = names_any(extent, definers) ? -1 : extent;
    }
  }
  return ports;
}

}  // namespace

std::vector<Specialization> add_specializations(Model &model,
                                                const std::vector<SymbolValues> &sizes) {
  std::set<std::string> names;
  for (const Entry &entry : model.entries) {
    names.insert(entry.name);
  }
  const auto is_special = [&](const Entry &entry) {
    return std::ranges::any_of(
        names, [&](const std::string &name) { return !sizes_in_name(entry.name, name).empty(); });
  };
  std::vector<Entry> own;
  std::ranges::copy_if(model.entries, std::back_inserter(own), is_special);
  std::erase_if(model.entries, is_special);

  const size_t general_entries = model.entries.size();
  std::vector<Specialization> added;
  std::set<std::string> used;
  for (size_t index = 0; index < general_entries; ++index) {
    for (const Entry &special : own) {
      const Entry &entry = model.entries[index];
      const SymbolValues at = sizes_in_name(special.name, entry.name);
      if (at.empty()) {
        continue;
      }
      // A call is checked against the general entry alone.
      if (ports_of(special.graph) != ports_of(fix_symbols(entry.graph, sizes_in(entry, at)))) {
        fail(
            "at {} the shapes of entry '{}' are not those of other sizes; leave that out of the "
            "range, and compile it apart",
            text_of(at), entry.name);
      }
      model.entries.push_back(special);
      added.push_back({index, at});
    }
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
