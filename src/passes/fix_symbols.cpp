#include "passes/fix_symbols.h"

namespace frit {
namespace {

Dim fixed(const Dim &dim, const SymbolValues &sizes);

Dim fixed(const Atom &atom, const SymbolValues &sizes) {
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return sizes.contains(atom.name) ? sizes.at(atom.name) : Dim::symbol(atom.name, atom.range);
    case Atom::Kind::axis:
      return Dim::axis(atom.position, fixed(atom.left, sizes));
    case Atom::Kind::quotient:
      return fixed(atom.left, sizes) / fixed(atom.right, sizes);
    case Atom::Kind::minimum:
      return min(fixed(atom.left, sizes), fixed(atom.right, sizes));
    default:
      return max(fixed(atom.left, sizes), fixed(atom.right, sizes));
  }
}

Dim fixed(const Dim &dim, const SymbolValues &sizes) {
  Dim sum;
  for (const Dim::Term &term : dim.terms()) {
    Dim product = term.coefficient;
    for (const auto &factor : term.factors) {
      product = product * fixed(*factor, sizes);
    }
    sum = sum + product;
  }
  return sum;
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
