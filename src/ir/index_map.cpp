#include "ir/index_map.h"

#include <algorithm>

#include "ir/atom.h"

namespace frit {
namespace {

struct Split {
  int axis;
  Dim inner;
};

// An axis that `quotient` cuts at a whole number of its steps.
std::optional<Split> split_for(const Atom &quotient, const Shape &extents) {
  for (const Dim::Term &term : quotient.left.terms()) {
    for (size_t index = 0; index < term.factors.size(); ++index) {
      if (term.factors[index]->kind != Atom::Kind::axis) {
        continue;
      }
      Dim::Term step = term;
      step.factors.erase(step.factors.begin() + static_cast<ptrdiff_t>(index));
      if (step.coefficient < 0 || !always_divides(dim_of(step), quotient.right)) {
        continue;
      }
      const int axis = term.factors[index]->position;
      const Dim inner = quotient.right / dim_of(step);
      if (inner != 1 && inner != extents[axis] && always_divides(inner, extents[axis])) {
        return Split{axis, inner};
      }
    }
  }
  return std::nullopt;
}

std::optional<Split> find_split(const std::vector<Dim> &expressions, const Shape &extents) {
  std::optional<Split> split;
  for (const Dim &expression : expressions) {
    expression.for_each_atom([&](const Atom &atom) {
      if (!split && atom.kind == Atom::Kind::quotient) {
        split = split_for(atom, extents);
      }
    });
  }
  return split;
}

}  // namespace

bool has_axes(const Dim &dim) {
  bool found = false;
  dim.for_each_atom([&](const Atom &atom) { found = found || atom.kind == Atom::Kind::axis; });
  return found;
}

bool varies_along(const Indices &indices, int axis) {
  return std::ranges::any_of(indices, [&](const Dim &index) { return index.uses_axis(axis); });
}

Indices axes_of(const Shape &shape) {
  Indices axes;
  for (const Dim &extent : shape) {
    axes.push_back(Dim::axis(static_cast<int>(axes.size()), extent));
  }
  return axes;
}

Dim flatten(const Indices &indices, const Shape &shape) {
  Dim position;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + indices.at(axis);
  }
  return position;
}

Indices unflatten(const Dim &position, const Shape &shape) {
  Indices indices(shape.size());
  Dim outer = position;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis].range().max > 1) {
      const Dim next = axis == 0 ? Dim(0) : outer / shape[axis];
      indices[axis] = outer - next * shape[axis];
      outer = next;
    }
  }
  return indices;
}

Indices substitute(const Indices &outer, const Indices &inner) {
  Indices result;
  for (const Dim &index : outer) {
    result.push_back(index.substitute(inner));
  }
  return result;
}

std::vector<int> inverse_of(const std::vector<int> &order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    inverse[order[axis]] = axis;
  }
  return inverse;
}

Loops as_matrix(const Shape &shape) {
  const Shape rows(shape.begin(), shape.end() - 1);
  const Shape extents = {element_count(rows), shape.back()};
  Indices indices = unflatten(axes_of(extents)[0], rows);
  indices.push_back(axes_of(extents)[1]);
  return {extents, indices};
}

Loops factor_axes(const Shape &shape, const std::vector<Dim> &expressions) {
  Loops loops{shape, axes_of(shape)};
  while (const auto split = find_split(substitute(expressions, loops.indices), loops.extents)) {
    Shape extents = loops.extents;
    extents[split->axis] = extents[split->axis] / split->inner;
    extents.insert(extents.begin() + split->axis + 1, split->inner);

    Indices joined = axes_of(extents);
    joined[split->axis] = joined[split->axis] * split->inner + joined[split->axis + 1];
    joined.erase(joined.begin() + split->axis + 1);
    loops = {extents, substitute(loops.indices, joined)};
  }
  return loops;
}

std::optional<Shape> strides_of(const Dim &position, const Shape &shape) {
  Shape strides(shape.size());
  for (Dim::Term term : position.terms()) {
    const auto axis = std::ranges::find_if(
        term.factors, [](const auto &factor) { return factor->kind == Atom::Kind::axis; });
    if (axis == term.factors.end()) {
      return std::nullopt;
    }
    Dim &stride = strides.at((*axis)->position);
    term.factors.erase(axis);
    stride = stride + dim_of(std::move(term));
    if (has_axes(stride)) {
      return std::nullopt;
    }
  }
  return strides;
}

std::optional<Indices> invert(const Indices &indices, const Shape &shape, const Shape &source) {
  if (element_count(shape) != element_count(source) || element_count(shape) == 0) {
    return std::nullopt;
  }
  const Dim position = flatten(indices, source);
  const Loops loops = factor_axes(shape, {position});
  const auto strides = strides_of(position.substitute(loops.indices), loops.extents);
  if (!strides) {
    return std::nullopt;
  }

  // The loops must stack densely in the source's memory. Peel them off, innermost first.
  Indices counters(loops.extents.size());
  Dim outer = flatten(axes_of(source), source);
  for (Dim covered = 1; covered != element_count(source);) {
    const auto next = std::ranges::find(*strides, covered);
    if (next == strides->end()) {
      return std::nullopt;
    }
    const auto loop = next - strides->begin();
    const Dim &extent = loops.extents[loop];
    counters[loop] = outer % extent;
    outer = outer / extent;
    covered = covered * extent;
  }
  return substitute(loops.indices, counters);
}

bool keeps_layout(const Indices &indices, const Shape &shape, const Shape &source) {
  return element_count(shape) == element_count(source) &&
         flatten(indices, source) == flatten(axes_of(shape), shape);
}

}  // namespace frit
