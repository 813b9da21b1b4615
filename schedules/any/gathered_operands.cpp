#include "schedules/any/gathered_operands.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/strides.h"

namespace frit {
namespace {

constexpr ElementType i32 = ElementType::i32;

// A batch of matrices as a gather of whole ones.
struct Picked {
  Value gather;
  Shape table;       // [matrices, rows, columns]
  Indices in_table;  // of the gather's data, over those axes
  Indices in_index;  // of the gather's indices, over the batch
};

std::optional<Picked> find_picked(const Graph &graph, Value matrices) {
  auto [source, indices] = view_of(graph, matrices);
  const Node &gather = graph[source];
  if (gather.op != Op::gather || graph[matrices].rank() != 3) {
    return std::nullopt;
  }
  const Indices read = substitute(view_of(graph, gather.operands[1]).indices, indices);
  const int64_t axis = gather.integer("axis");
  Picked picked{source, graph[matrices].shape, indices,
                substitute(indices, {Dim::axis(0, graph[matrices].shape[0]), 0, 0})};
  picked.table[0] = graph[gather.operands[0]].shape[axis];
  picked.in_table[axis] = 0;
  if (varies_along(read, 1) || varies_along(read, 2) || varies_along(picked.in_table, 0) ||
      !static_extents(picked.table) || element_count(picked.table) == 0) {
    return std::nullopt;
  }
  picked.in_table[axis] = axes_of(picked.table)[0];
  return picked;
}

// Of a matrix or a table, those along the first axis that a vector of indices picks.
Value take(Graph &graph, Value data, Value indices, const std::string &layer) {
  Shape shape = graph[data].shape;
  shape[0] = graph[indices].shape[0];
  return graph.add(Op::gather, {data, reindex(graph, indices, shape, {axes_of(shape)[0]})},
                   {{"axis", Dim(0)}}, layer);
}

// Each matrix gets whole groups of rows, and those that are left over repeat the first vector.
struct Routing {
  Routing(Graph &graph, Value choices, const Dim &matrices, const Dim &groups, const Dim &rows,
          const std::string &layer) {
    const Dim count = graph[choices].shape[0];
    const auto map = [&](Op op, Value first, Value second) {
      return with(graph, op, first, second, layer);
    };
    const auto number = [&](const Shape &shape, const Dim &value) {
      return iota(graph, i32, shape, value);
    };
    const auto counting = [&](const Shape &shape) { return number(shape, axes_of(shape)[0]); };
    const auto running_sum = [&](Value terms) {
      return graph.add(Op::scan, {terms}, {{"combine", "add"}}, layer);
    };
    // The gather checks them, and counts the negative ones from the end.
    const Value checked = take(graph, counting({matrices}), choices, layer);
    const Value is_own = cast(graph, map(Op::equal, counting({matrices, count}), checked), i32);
    const Value sizes =
        map(Op::divide, map(Op::add, reduced(graph, is_own, "add", layer), number({}, rows - 1)),
            number({}, rows));
    const Value ends = running_sum(sizes);
    const Value before =
        map(Op::subtract, map(Op::multiply, map(Op::subtract, ends, sizes), number({}, rows)),
            number({}, 1));
    const Value places = map(Op::add, running_sum(is_own), reshape(graph, before, {matrices, 1}));
    slots =
        reduced(graph, matrix_transpose(graph, map(Op::multiply, places, is_own)), "add", layer);
    vectors = graph.add(Op::scatter, {number({groups * rows}, 0), slots, counting({count})},
                        {{"axis", Dim(0)}, {"combine", "replace"}, {"unordered", Dim(1)}}, layer);
    const Value is_past = graph.add(
        Op::less_equal, {broadcast(graph, ends, {groups, matrices}), counting({groups, matrices})});
    owners = map(Op::minimum, reduced(graph, cast(graph, is_past, i32), "add", layer),
                 number({}, matrices - 1));
  }

  Value slots;    // for each vector, its row among all the groups'
  Value vectors;  // for each such row
  Value owners;   // for each group, its matrix
};

}  // namespace

bool looks_up_keys(const Graph &graph, const Node &anchor, Value gather) {
  return anchor.op == Op::attention && always_at_most(anchor.shape.rbegin()[1], 1) &&
         takes_whole_rows(graph, graph[gather]);
}

bool looks_up_matrices(const Graph &graph, const Node &anchor, Value gather) {
  return picks_matrices(graph, anchor) && view_of(graph, anchor.operands[1]).source == gather;
}

bool picks_matrices(const Graph &graph, const Node &anchor) {
  return anchor.op == Op::matmul && find_picked(graph, anchor.operands[1]);
}

std::optional<Operand> matrices_to_pick(const Fusion &fusion) {
  const Graph &kernel = *fusion.kernel;
  const auto picked = fusion.has(Op::matmul)
                          ? find_picked(kernel, fusion.anchor.value().operands[1])
                          : std::nullopt;
  if (!picked) {
    return std::nullopt;
  }
  const Node &gather = kernel[picked->gather];
  const Operand table =
      describe_operand(kernel, gather.operands[0], picked->table, picked->in_table);
  const bool is_narrowed = bytes_of(gather.type) < bytes_of(table.type);
  return table.address && !is_narrowed ? std::optional(table) : std::nullopt;
}

std::optional<Value> as_grouped_gemm(Graph &graph, const Node &matmul, int tile_rows,
                                     const std::function<Value(Value)> &pack) {
  if (matmul.op != Op::matmul || matmul.rank() != 3 || !matmul.attributes.empty() ||
      element_count(matmul.shape).range().min == 0 ||
      (matmul.shape[1] != 1 && matmul.shape[2] != 1)) {
    return std::nullopt;
  }
  const bool are_rows = matmul.shape[1] == 1;
  const auto picked = find_picked(
      graph, are_rows ? matmul.operands[1] : matrix_transpose(graph, matmul.operands[0]));
  if (!picked) {
    return std::nullopt;
  }
  const Node gather = graph[picked->gather];
  const Dim &count = matmul.shape[0];
  const Dim &matrices = picked->table[0];
  const Dim &depth = picked->table[1];
  const Dim &columns = picked->table[2];
  // Routing compares each vector's choice with every matrix.
  if (!always_at_most(matrices, min(depth * columns / 256, 1024))) {
    return std::nullopt;
  }
  // More rows waste more of each matrix's last group, and fewer read it more often.
  const Dim rows = max(max(min(2 * count / matrices, tile_rows), count / (2 * matrices)), 1);
  const Value given = reindex(graph, gather.operands[0], picked->table, picked->in_table);
  const Value table = pack ? pack(given) : given;
  if (rows == 1 && table == given) {
    return std::nullopt;
  }
  const auto multiply = [&](Value left, Value owners) {
    return graph.add(Op::matmul, {left, take(graph, table, owners, gather.layer)},
                     {{"grouped", Dim(1)}}, matmul.layer);
  };
  const Value choices = reindex(graph, gather.operands[1], {count}, picked->in_index);
  const Value vectors = reshape(graph, matmul.operands[are_rows ? 0 : 1], {count, depth});
  if (rows == 1) {
    return reshape(graph, multiply(reshape(graph, vectors, {count, 1, depth}), choices),
                   matmul.shape);
  }
  // The last bound always holds, and is there for the sake of its range.
  const Dim groups = min(min((count + matrices * (rows - 1)) / rows, count), 4 * matrices);
  const Routing routing(graph, choices, matrices, groups, rows, matmul.layer);
  const Value together = take(graph, vectors, routing.vectors, matmul.layer);
  const Value products = multiply(reshape(graph, together, {groups, rows, depth}), routing.owners);
  const Value all = reshape(graph, products, {groups * rows, columns});
  return reshape(graph, take(graph, all, routing.slots, matmul.layer), matmul.shape);
}

}  // namespace frit
