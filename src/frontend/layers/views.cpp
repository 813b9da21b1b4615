#include <algorithm>

#include <set>
#include "frontend/data_sizes.h"
#include "frontend/layers.h"
#include "ir/compose.h"

namespace frit {
namespace {

// A sum of more sizes than this that the data decide becomes one size, or else every kernel after
// it would work that sum out.
constexpr ptrdiff_t most_data_sizes = 6;

std::set<std::string> data_sizes_of(const std::vector<Array> &parts, int64_t axis) {
  std::set<std::string> names;
  for (const Array &part : parts) {
    part.extent(axis).for_each_atom([&](const Atom &atom) {
      if (part.builder().notes().definers.contains(atom.name)) {
        names.insert(atom.name);
      }
    });
  }
  return names;
}

Array with_own_size(const Array &x, int axis) {
  Builder &builder = x.builder();
  Shape shape = x.shape();
  shape[axis] = size_from(builder.iota({}, shape[axis]), shape[axis]);
  return builder.add(Op::copy, {fitted(x, shape)}, {{"stored", Dim(1)}});
}

}  // namespace

Array reindex(const Array &x, const Shape &shape, const Indices &indices) {
  return x.builder().array(reindex(x.builder().graph(), x.value(), shape, indices));
}

Array reshape(const Array &x, const Shape &shape) {
  if (const Dim count = element_count(x.shape()); element_count(shape) != count) {
    if (take_as_equal(x.builder(), count, element_count(shape))) {
      return reshape(fitted(reshape(x, {count}), {element_count(shape)}), shape);
    }
    fail("cannot reshape {} to {}: one has {} elements, and the other {}", x.text(), text_of(shape),
         element_count(x.shape()).text(), element_count(shape).text());
  }
  return x.builder().array(reshape(x.builder().graph(), x.value(), shape));
}

Array transpose(const Array &x, const Axes &permutation) {
  std::vector<int> order;
  for (const int64_t axis : permutation) {
    order.push_back(x.axis(axis));
  }
  if (!std::ranges::is_permutation(order, axes_from(x, 0))) {
    fail("cannot transpose {} by {}, which must name each axis once", x.text(),
         text_of(Shape(permutation.begin(), permutation.end())));
  }
  return x.builder().array(transpose(x.builder().graph(), x.value(), order));
}

Array move_axis(const Array &x, int64_t from, int64_t to) {
  Axes permutation = axes_from(x, 0);
  permutation.erase(permutation.begin() + x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return transpose(x, permutation);
}

Array broadcast(const Array &x, const Shape &shape) {
  const Array source = fitted(x, shape, /*stretches=*/true);
  const Shape own = source.shape();
  const auto stretches = [](const Dim &from, const Dim &to) { return from == 1 || from == to; };
  if (own.size() > shape.size() ||
      !std::equal(own.rbegin(), own.rend(), shape.rbegin(), stretches)) {
    fail("cannot broadcast {} to {}", source.text(), text_of(shape));
  }
  return source.builder().array(broadcast(source.builder().graph(), source.value(), shape));
}

Array slice(const Array &x, int64_t axis, const Dim &start, const Dim &extent, int64_t step) {
  const auto is_outside = [&](const Dim &index) {
    return index.range().max < 0 || always_at_most(x.extent(axis), index);
  };
  const bool has_elements = extent.range().min > 0;
  if (extent.range().max < 0 ||
      (has_elements && (is_outside(start) || is_outside(start + (extent - 1) * step)))) {
    fail("axis {} of {} does not have {} elements from {} in steps of {}", axis, x.text(),
         extent.text(), start.text(), step);
  }
  return x.builder().array(
      slice(x.builder().graph(), x.value(), x.axis(axis), start, extent, step));
}

Array tile(const Array &x, const Shape &repeats) {
  const Shape own = x.shape();
  if (repeats.size() != own.size()) {
    fail("cannot tile {} by {}, which needs one count an axis", x.text(), text_of(repeats));
  }
  Shape shape;
  Indices indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(own[axis] * repeats[axis]);
    indices.push_back(shape.back() == 0 ? Dim(0) : Dim::axis(axis, shape.back()) % own[axis]);
  }
  return reindex(x, shape, indices);
}

Array concat(const std::vector<Array> &parts, int64_t axis) {
  if (parts.empty()) {
    fail("there are no arrays to join");
  }
  ElementType type = parts.front().type();
  for (const Array &part : parts) {
    type = promoted(type, part.type());
  }
  std::vector<Array> operands;
  operands.reserve(parts.size());
  for (const Array &part : parts) {
    Shape shape = parts.front().shape();
    if (part.rank() == std::ssize(shape)) {
      shape[part.axis(axis)] = part.extent(axis);
    }
    operands.push_back(cast(fitted(part, shape), type));
  }
  const Dim position = parts.front().axis(axis);
  const auto join = [&](const std::vector<Array> &group) {
    return group.size() == 1 ? group.front()
                             : group.front().builder().add(Op::concat, group, {{"axis", position}});
  };
  if (parts.size() == 1 || std::ssize(data_sizes_of(parts, axis)) <= most_data_sizes) {
    return join(operands);
  }
  std::vector<Array> groups;
  for (auto first = operands.begin(); first != operands.end();) {
    const auto end = first + std::min(most_data_sizes, operands.end() - first);
    groups.push_back(with_own_size(join({first, end}), first->axis(axis)));
    first = end;
  }
  return concat(groups, axis);
}

}  // namespace frit
