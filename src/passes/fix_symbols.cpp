#include "passes/fix_symbols.h"

namespace frit {
namespace {

void fix(Shape &dims, const Substitutions &sizes) {
  for (Dim &dim : dims) {
    dim = with_symbols(dim, sizes);
  }
}

}  // namespace

Dim with_symbols(const Dim &dim, const Substitutions &sizes) {
  return dim.replace([&](const Atom &atom) -> std::optional<Dim> {
    if (atom.kind == Atom::Kind::axis) {
      return Dim::axis(atom.position, with_symbols(atom.left, sizes));
    }
    return sizes.contains(atom.name) ? std::optional<Dim>(sizes.at(atom.name)) : std::nullopt;
  });
}

Graph with_symbols(const Graph &graph, const Substitutions &sizes) {
  Graph result;
  for (Value value = 0; value < graph.size(); ++value) {
    Node node = graph[value];
    fix(node.shape, sizes);
    for (auto &[key, attribute] : node.attributes) {
      if (auto *dim = std::get_if<Dim>(&attribute)) {
        *dim = with_symbols(*dim, sizes);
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
