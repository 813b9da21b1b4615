#include "kernel/element_loops.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/accesses.h"
#include "kernel/layout.h"
#include "kernel/machine.h"

namespace frit {
namespace {

const Shape &result_shape(const Graph &kernel) {
  return kernel[view_of(kernel, kernel.outputs[0].value).source].shape;
}

int count_divisions(const std::vector<Dim> &expressions, const Loops &loops) {
  int count = 0;
  for (const Dim &expression : substitute(expressions, loops.indices)) {
    expression.for_each_atom([&](const Atom &atom) {
      count += atom.kind == Atom::Kind::quotient && has_axes(atom.left) ? 1 : 0;
    });
  }
  return count;
}

bool can_store(const Graph &kernel, const Loops &loops) {
  return std::ranges::all_of(kernel.outputs, [&](const NamedValue &output) {
    return store_strides(kernel, output.value, loops).has_value();
  });
}

}  // namespace

Loops element_loops(const Graph &kernel) {
  const std::vector<Dim> expressions = index_expressions(kernel);
  const Loops loops = factor_axes(result_shape(kernel), expressions);
  return all_merged(kernel, loops, loops.extents.size(), expressions);
}

std::vector<Dim> index_expressions(const Graph &kernel, double least) {
  const Indices element = axes_of(result_shape(kernel));
  const double fewest = least * nominal(element_count(result_shape(kernel)));
  std::vector<Dim> expressions;
  std::vector<Read> pending;
  for (const NamedValue &output : kernel.outputs) {
    expressions.push_back(store_position(kernel, output.value).value().substitute(element));
    pending.push_back({view_of(kernel, output.value).source, element});
  }
  while (!pending.empty()) {
    const Read start = std::move(pending.back());
    pending.pop_back();
    for (Read &access : accesses_of(kernel, start.value, start.indices)) {
      const Node &node = kernel[access.value];
      if (node.op == Op::gather) {
        pending.push_back({node.operands[1], access.indices});
        // Where it is free, the index is more likely near the element's own place than constant.
        const int axis = static_cast<int>(node.integer("axis"));
        if (!varies_along(view_of(kernel, node.operands[1]).indices, node.rank() - 1) ||
            least == 0) {
          access.indices[axis] = 0;
        }
        pending.push_back({node.operands[0], access.indices});
      } else if (node.op == Op::iota && least == 0) {
        expressions.push_back(node.dim("value").substitute(access.indices));
      } else if (node.op == Op::input && nominal(element_count(node.shape)) >= fewest) {
        expressions.push_back(flatten(access.indices, node.shape));
      }
    }
  }
  return expressions;
}

Loops reordered(const Loops &loops, const std::vector<int> &order) {
  Shape extents;
  for (const int loop : order) {
    extents.push_back(loops.extents[loop]);
  }
  const Indices axes = axes_of(extents);
  Indices old(order.size());
  for (size_t loop = 0; loop < order.size(); ++loop) {
    old[order[loop]] = axes[loop];
  }
  return {extents, substitute(loops.indices, old)};
}

std::optional<Loops> merged(const Graph &kernel, const Loops &loops, size_t outer,
                            const std::vector<Dim> &expressions) {
  const auto position = static_cast<ptrdiff_t>(outer);
  const Shape pair = {loops.extents[outer], loops.extents[outer + 1]};
  Shape extents = loops.extents;
  extents.erase(extents.begin() + position);
  extents[outer] = element_count(pair);

  Indices axes = axes_of(extents);
  const Indices parts = unflatten(axes[outer], pair);
  axes[outer] = parts[1];
  axes.insert(axes.begin() + position, parts[0]);
  const Loops result = {extents, substitute(loops.indices, axes)};
  const bool pays = count_divisions(expressions, result) <= count_divisions(expressions, loops);
  return pays && can_store(kernel, result) ? std::optional(result) : std::nullopt;
}

Loops all_merged(const Graph &kernel, Loops loops, size_t count,
                 const std::vector<Dim> &expressions) {
  for (size_t inner = count; inner-- > 1;) {
    loops = merged(kernel, loops, inner - 1, expressions).value_or(loops);
  }
  return loops;
}

}  // namespace frit
