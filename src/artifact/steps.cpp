#include "artifact/steps.h"

#include <algorithm>
#include <cstdlib>

#include "ir/error.h"
#include "passes/fix_symbols.h"

namespace frit {

Steps::Steps(const EntryPlan &entry) : bound_(entry.bound_symbols) {
  const std::vector<Port> &inputs = entry.inputs;
  // One symbol may be the way to the next, as `seq` is to `past` in an extent of `past + seq`.
  bool progressed = true;
  while (progressed) {
    progressed = false;
    for (size_t input = 0; input < inputs.size(); ++input) {
      for (size_t axis = 0; axis < inputs[input].shape.size(); ++axis) {
        progressed |= solve(inputs[input].shape[axis], input, axis);
      }
    }
  }
}

// Finds a new symbol if `extent` is a multiple of it plus what is known already.
bool Steps::solve(const Dim &extent, size_t input, size_t axis) {
  for (const Dim::Term &term : extent.terms()) {
    if (term.factors.size() != 1) {
      continue;
    }
    const Atom &atom = *term.factors.front();
    const Dim rest = extent - Dim(std::vector{term});
    if (atom.kind != Atom::Kind::symbol || find(atom.name) != nullptr || !is_known(rest)) {
      continue;
    }
    int64_t value = add(Kind::extent, static_cast<int64_t>(input), static_cast<int64_t>(axis));
    if (rest != 0) {
      value = add(Kind::add, value, value_of(-rest));
    }
    if (term.coefficient < 0) {
      value = add(Kind::multiply, value, add(Kind::constant, -1));
    }
    if (std::abs(term.coefficient) != 1) {
      value = add(Kind::quotient, value, add(Kind::constant, std::abs(term.coefficient)));
    }
    symbols_.push_back(
        {atom.name, atom.range.min, atom.range.max, input, axis, static_cast<size_t>(value)});
    return true;
  }
  return false;
}

const runtime::Symbol *Steps::find(const std::string &name) const {
  const auto found = std::ranges::find(symbols_, name, &runtime::Symbol::name);
  return found == symbols_.end() ? nullptr : &*found;
}

bool Steps::is_known(const Dim &dim) const {
  bool known = true;
  dim.for_each_atom([&](const Atom &atom) {
    known = known && (atom.kind != Atom::Kind::symbol || find(atom.name) != nullptr);
  });
  return known;
}

int64_t Steps::add(Kind kind, int64_t left, int64_t right) {
  const auto [position, is_new] = positions_.try_emplace({kind, left, right}, std::ssize(steps_));
  if (is_new) {
    steps_.push_back({kind, left, right});
  }
  return position->second;
}

int64_t Steps::value_of(const Atom &atom) {
  if (atom.kind == Atom::Kind::symbol || atom.kind == Atom::Kind::axis) {
    if (const auto bound = bound_.find(atom.name); bound != bound_.end()) {
      return add(Kind::bound, static_cast<int64_t>(bound->second.position));
    }
    const runtime::Symbol *symbol = find(atom.name);
    if (symbol == nullptr) {
      fail("a call could not tell the value of dimension '{}': no input has it as an extent",
           atom.text);
    }
    return symbol->value;
  }
  const int64_t left = value_of(atom.left);
  const int64_t right = value_of(atom.right);
  if (atom.kind == Atom::Kind::quotient) {
    return add(Kind::quotient, left, right);
  }
  return add(atom.kind == Atom::Kind::minimum ? Kind::minimum : Kind::maximum, left, right);
}

int64_t Steps::value_of(const Dim::Term &term) {
  if (term.factors.empty()) {
    return add(Kind::constant, term.coefficient);
  }
  int64_t product = value_of(*term.factors.front());
  for (const auto &factor : std::span(term.factors).subspan(1)) {
    product = add(Kind::multiply, product, value_of(*factor));
  }
  return term.coefficient == 1
             ? product
             : add(Kind::multiply, product, add(Kind::constant, term.coefficient));
}

runtime::Expression Steps::value_of(const Dim &dim, const Launch &launch) {
  return value_of(launch.sizes.empty() ? dim : with_symbols(dim, launch.sizes));
}

runtime::Expression Steps::value_of(const Dim &dim) {
  if (dim.terms().empty()) {
    return add(Kind::constant, 0);
  }
  int64_t sum = value_of(dim.terms().front());
  for (const Dim::Term &term : std::span(dim.terms()).subspan(1)) {
    sum = add(Kind::add, sum, value_of(term));
  }
  return sum;
}

}  // namespace frit
