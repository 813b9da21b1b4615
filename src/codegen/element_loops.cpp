#include "codegen/element_loops.h"

#include <algorithm>

#include "ir/compose.h"
#include "planner/accesses.h"
#include "planner/layout.h"

namespace frit {
namespace {

// Every integer that the kernel works out from the element that it is at.
std::vector<Dim> index_expressions(const Graph &kernel, const Indices &element) {
  std::vector<Dim> expressions;
  std::vector<Access> pending;
  for (const NamedValue &output : kernel.outputs) {
    expressions.push_back(store_position(kernel, output.value).value().substitute(element));
    pending.push_back({view_of(kernel, output.value).source, element});
  }
  while (!pending.empty()) {
    const Access start = std::move(pending.back());
    pending.pop_back();
    for (Access &access : accesses_of(kernel, start.value, start.indices)) {
      const Node &node = kernel[access.value];
      if (node.op == Op::gather) {
        pending.push_back({node.operands[1], access.indices});
        access.indices[node.integer("axis")] = 0;
        pending.push_back({node.operands[0], access.indices});
      } else if (node.op == Op::iota) {
        expressions.push_back(node.dim("value").substitute(access.indices));
      } else {
        expressions.push_back(flatten(access.indices, node.shape));
      }
    }
  }
  return expressions;
}

int count_divisions(const Graph &kernel, const Loops &loops) {
  int count = 0;
  for (const Dim &expression : index_expressions(kernel, loops.indices)) {
    expression.for_each_atom([&](const Atom &atom) {
      count += atom.kind == Atom::Kind::quotient && has_axes(atom.left) ? 1 : 0;
    });
  }
  return count;
}

// With loop `outer` and the one inside it as one.
Loops merged(const Loops &loops, size_t outer) {
  const auto position = static_cast<ptrdiff_t>(outer);
  const Shape pair = {loops.extents[outer], loops.extents[outer + 1]};
  Shape extents = loops.extents;
  extents.erase(extents.begin() + position);
  extents[outer] = element_count(pair);

  Indices axes = axes_of(extents);
  const Indices parts = unflatten(axes[outer], pair);
  axes[outer] = parts[1];
  axes.insert(axes.begin() + position, parts[0]);
  return {extents, substitute(loops.indices, axes)};
}

bool can_store(const Graph &kernel, const Loops &loops) {
  return std::ranges::all_of(kernel.outputs, [&](const NamedValue &output) {
    return store_strides(kernel, output.value, loops).has_value();
  });
}

}  // namespace

Loops element_loops(const Graph &kernel) {
  const Shape &shape = kernel[view_of(kernel, kernel.outputs[0].value).source].shape;
  Loops loops = factor_axes(shape, index_expressions(kernel, axes_of(shape)));
  for (size_t inner = loops.extents.size(); inner-- > 1;) {
    const Loops candidate = merged(loops, inner - 1);
    if (count_divisions(kernel, candidate) <= count_divisions(kernel, loops) &&
        can_store(kernel, candidate)) {
      loops = candidate;
    }
  }
  return loops;
}

}  // namespace frit
