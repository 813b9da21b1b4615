#include "passes/fix_symbols.h"

namespace frit {
namespace {

Dim fixed(const Dim &dim, const SymbolValues &sizes) {
  return dim.replace([&](const Atom &atom) -> std::optional<Dim> {
    if (atom.kind == Atom::Kind::axis) {
      return Dim::axis(atom.position, fixed(atom.left, sizes));
    }
    return sizes.contains(atom.name) ? std::optional<Dim>(sizes.at(atom.name)) : std::nullopt;
  });
}

void fix(Shape &dims, const SymbolValues &sizes) {
  for (Dim &dim : dims) {
    dim = fixed(dim, sizes);
  }
}

}  // namespace

Graph fix_symbols(const Graph &graph, const SymbolValues &sizes) {
  Graph result;
  for (Value value = 0; value < graph.size(); ++value) {
    Node node = graph[value];
    fix(node.shape, sizes);
    for (auto &[key, attribute] : node.attributes) {
      if (auto *dim = std::get_if<Dim>(&attribute)) {
        *dim = fixed(*dim, sizes);
      } else if (auto *dims = std::get_if<Shape>(&attribute)) {
        fix(*dims, sizes);
      }
    }
    result.add(std::move(node));
  }
  result.outputs = graph.outputs;
  result.updates = graph.updates;
  return result;
}

}  // namespace frit
