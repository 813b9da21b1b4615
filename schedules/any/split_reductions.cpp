#include "schedules/any/split_reductions.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/compose.h"
#include "kernel/machine.h"
#include "kernel/strides.h"

namespace frit {
namespace {

// A row as several axes.
struct Pieces {
  Loops loops;            // over the whole operand
  std::vector<int> axes;  // those of the loops that run along a row, slowest in memory first
  bool is_in_order = true;
  // Whether the fastest is short, and carries on into the next row.
  bool is_interleaved = false;
};

Pieces pieces_of(const Graph &graph, const Node &node) {
  constexpr double short_run = 64;
  const Shape &shape = graph[node.operands[0]].shape;
  const Dim whole = rows_address(graph, node);
  Pieces pieces{factor_axes(shape, {whole})};
  const Shape &extents = pieces.loops.extents;
  const Dim address = whole.substitute(pieces.loops.indices);
  std::vector<double> strides;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    strides.push_back(stride_along(address, extents, axis));
    if (pieces.loops.indices.back().uses_axis(axis)) {
      pieces.axes.push_back(axis);
    }
  }
  if (pieces.axes.size() < 2) {
    return pieces;
  }
  const auto stride_of = [&](int axis) { return strides[axis]; };
  pieces.is_in_order = std::ranges::is_sorted(pieces.axes, std::greater(), stride_of);
  std::ranges::sort(pieces.axes, {}, [&](int axis) { return std::pair(-strides[axis], axis); });
  const double run = nominal(extents[pieces.axes.back()]);
  pieces.is_interleaved = stride_of(pieces.axes.back()) == 1 && run < short_run &&
                          nominal(shape.back()) >= run * short_run &&
                          stride_of(pieces.axes.rbegin()[1]) != run &&
                          std::ranges::count(strides, run) > 0;
  return pieces;
}

// Builds the stages of one node.
class Stages {
 public:
  // Partial results go through memory, where a half type would round them.
  Stages(Graph &graph, const Node &node)
      : graph_(graph), node_(node), wide_(is_half(node.type) ? ElementType::f32 : node.type) {}

  Stages(Graph &graph, const Node &node, ElementType wide)
      : graph_(graph), node_(node), wide_(wide) {}

  Value reduce(Value rows, bool is_first = false) const {
    Attributes attributes = {{"combine", node_.text("combine")}};
    if (is_first) {
      attributes["partial"] = Dim(1);
    }
    return graph_.add(Op::reduce, {cast(graph_, rows, wide_, node_.layer)}, attributes,
                      node_.layer);
  }

  Value combine(Value left, Value right) const {
    return graph_.add(op_named(node_.text("combine")).value(), {left, right}, {}, node_.layer);
  }

  Value finish(Value total) const { return as_result(graph_, total, node_); }

  // With elements that change no result, before and after each row.
  Value padded(Value rows, const Dim &before, const Dim &after) const {
    Shape starts(graph_[rows].rank());
    Shape ends = starts;
    starts.back() = before;
    ends.back() = after;
    return surrounded(rows, starts, ends);
  }

  Value surrounded(Value rows, const Shape &starts, const Shape &ends) const {
    const Shape none(starts.size());
    if (starts == none && ends == none) {
      return rows;
    }
    const Value identity = graph_.add(Op::reduce, {filled(graph_, graph_[rows].type, {0}, 0)},
                                      {{"combine", node_.text("combine")}});
    return graph_.add(Op::pad, {rows, identity}, {{"before", starts}, {"after", ends}},
                      node_.layer);
  }

  // Each of the first `parts` parts of `length` elements, as a last axis. Where rows lie side by
  // side, they do so in between too.
  Value reduce_parts(Value rows, const Dim &parts, const Dim &length, bool is_across) const {
    Shape shape = graph_[rows].shape;
    const auto rank = std::ssize(shape);
    const ptrdiff_t position = is_across ? 0 : rank - 1;
    shape.back() = length;
    shape.insert(shape.begin() + position, parts);
    Indices indices = axes_of(shape);
    indices.back() = indices[position] * length + indices.back();
    indices.erase(indices.begin() + position);
    const Value results = reduce(reindex(graph_, rows, shape, indices), /*is_first=*/true);

    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + position, order.begin() + position + 1, order.end());
    return transpose(graph_, results, order);
  }

 private:
  Graph &graph_;
  const Node &node_;
  ElementType wide_;
};

// Near `length / parts`, in whole vectors. One that divides the row leaves no tail, which would
// take a kernel of its own.
int64_t chunk_for(int64_t length, int64_t parts, int64_t vector = 8) {
  for (int64_t count = parts; count <= 2 * parts; ++count) {
    if (length % (count * std::gcd(length, vector)) == 0) {
      return length / count;
    }
  }
  return std::max(length / parts / 8, int64_t{1}) * 8;  // which leaves a short tail
}

}  // namespace

Rows rows_of(const Graph &graph, const Node &node) {
  constexpr double few_elements = 1 << 14;
  const Shape &shape = graph[node.operands[0]].shape;
  Rows rows{.count = nominal(element_count({shape.begin(), shape.end() - 1})),
            .length = nominal(shape.back())};
  if (rows.elements() == 0) {
    return rows;
  }
  const Dim address = rows_address(graph, node);
  const int last = static_cast<int>(shape.size()) - 1;
  // The axes that stack densely on the fastest are as good as one.
  if (const int fastest = fastest_axis(address, shape).value_or(last); fastest != last) {
    std::multimap<double, int> by_stride;
    for (int axis = 0; axis < last; ++axis) {
      by_stride.emplace(stride_along(address, shape, axis), axis);
    }
    for (const auto &[stride, axis] : by_stride) {
      rows.across *= stride > 0 && stride <= rows.across ? nominal(shape[axis]) : 1;
    }
  }
  if (rows.elements() >= few_elements && !node.attributes.contains("reordered")) {
    const Pieces pieces = pieces_of(graph, node);
    rows.is_scattered = !pieces.is_in_order || pieces.is_interleaved;
  }
  return rows;
}

Value reduce_in_memory_order(Graph &graph, const Node &node) {
  Pieces pieces = pieces_of(graph, node);
  Shape shape = node.shape;
  const int fastest = pieces.axes.back();
  if (pieces.is_interleaved) {
    shape.push_back(pieces.loops.extents[fastest]);
    pieces.axes.pop_back();
  }
  Shape along;
  for (const int axis : pieces.axes) {
    along.push_back(pieces.loops.extents[axis]);
  }
  shape.push_back(element_count(along));

  const Indices axes = axes_of(shape);
  // By way of a view with an axis for each piece, in which the operand's own divisions cancel.
  Shape pieced = node.shape;
  Indices places(axes.begin(), axes.begin() + node.rank());
  Indices counters(pieces.loops.extents.size());
  const auto add_piece = [&](int loop, const Dim &place) {
    counters[loop] = Dim::axis(static_cast<int>(pieced.size()), pieces.loops.extents[loop]);
    pieced.push_back(pieces.loops.extents[loop]);
    places.push_back(place);
  };
  const Indices parts = unflatten(axes.back(), along);
  for (size_t piece = 0; piece < parts.size(); ++piece) {
    add_piece(pieces.axes[piece], parts[piece]);
  }
  if (pieces.is_interleaved) {
    add_piece(fastest, axes[node.rank()]);
  }
  Indices indices(axes.begin(), axes.begin() + node.rank());
  indices.push_back(pieces.loops.indices.back().substitute(counters));
  const Value rows =
      reindex(graph, reindex(graph, node.operands[0], pieced, indices), shape, places);
  if (!pieces.is_interleaved) {
    // Some rows, as those of a pixel shuffle, are scattered in any order.
    Attributes attributes = node.attributes;
    attributes["reordered"] = Dim(1);
    return graph.add(Op::reduce, {rows}, attributes, node.layer);
  }
  const Stages stages(graph, node);
  return stages.finish(stages.reduce(stages.reduce(rows)));
}

std::optional<Value> as_maps(Graph &graph, const Node &node) {
  constexpr int64_t most_terms = 9;
  constexpr double many_rows = 1 << 12;
  const Value operand = node.operands[0];
  const Shape shape = graph[operand].shape;
  const int64_t count = shape.back().constant().value_or(0);
  if (count < 2 || count > most_terms || node.attributes.size() > 1 ||
      nominal(element_count(node.shape)) < many_rows ||
      stride_along(main_address(graph, operand), shape, node.rank()) == 1) {
    return std::nullopt;
  }
  const auto term = [&](int64_t place) {
    Indices indices = axes_of(node.shape);
    indices.emplace_back(place);
    const Value value = reindex(graph, operand, node.shape, indices);
    return is_half(node.type) ? cast(graph, value, ElementType::f32, node.layer) : value;
  };
  Value total = term(0);
  for (int64_t place = 1; place < count; ++place) {
    total = graph.add(op_named(node.text("combine")).value(), {total, term(place)}, {}, node.layer);
  }
  return as_result(graph, total, node);
}

Value split_reduction(Graph &graph, const Node &node, const Rows &rows, int64_t parts) {
  const Stages stages(graph, node);
  const Value operand = node.operands[0];
  const Dim length = graph[operand].shape.back();
  const bool is_across = rows.across > 1;
  const int64_t known = length.constant().value_or(0);
  const int64_t chunk = known == 0 ? 0 : chunk_for(known, parts);
  if (known == 0 || (is_across && known % chunk != 0)) {
    const Dim height = ceil_divide(length, parts);
    const Value whole = stages.padded(operand, 0, max(height * parts - length, 0));
    return stages.finish(stages.reduce(stages.reduce_parts(whole, parts, height, is_across)));
  }
  // Padding would keep a row from being read in vectors.
  Value total = stages.reduce(stages.reduce_parts(operand, known / chunk, chunk, is_across));
  if (const int64_t tail = known % chunk; tail != 0) {
    const Value rest = slice(graph, operand, node.rank(), known - tail, tail);
    total = stages.combine(total, stages.reduce(rest, /*is_first=*/true));
  }
  return stages.finish(total);
}

Value sum_of_shares(Graph &graph, const std::vector<Value> &operands, const Node &matmul) {
  const Value shares = graph.add(Op::matmul, operands, {{"partial", Dim(1)}}, matmul.layer);
  if (graph[shares].shape[0] == 1) {
    return reshape(graph, shares, matmul.shape);
  }
  std::vector<int> order(matmul.rank() + 1);
  std::iota(order.begin(), order.end() - 1, 1);
  return reduced(graph, transpose(graph, shares, order), "add", matmul.layer);
}

Value split_depth(Graph &graph, Node matmul, int64_t parts, bool pads) {
  constexpr int64_t vector = 64;
  const int rank = matmul.rank();
  int64_t depth = graph[matmul.operands[0]].shape.back().evaluate({});
  const int64_t chunk =
      pads ? ((depth - 1) / (parts * vector) + 1) * vector : chunk_for(depth, parts, vector);
  if (pads) {
    const int64_t zeros = (chunk - depth % chunk) % chunk;
    for (const int side : {0, 1}) {
      Shape after(rank);
      after[rank - 1 - side] = zeros;
      matmul.operands[side] =
          padded(graph, matmul.operands[side], Shape(rank), after, matmul.layer);
    }
    depth += zeros;
  }
  const auto multiply = [&](int64_t start, int64_t count, int64_t length) {
    std::vector<Value> operands = matmul.operands;
    for (const int side : {0, 1}) {
      const int along = rank - side;  // once the shares are a first axis
      Shape shape = graph[operands[side]].shape;
      shape.insert(shape.begin(), count);
      shape[along] = length;
      Indices indices = axes_of(shape);
      indices[along] = start + indices[0] * length + indices[along];
      operands[side] = reindex(graph, operands[side], shape, {indices.begin() + 1, indices.end()});
    }
    return sum_of_shares(graph, operands, matmul);
  };
  Value total = multiply(0, depth / chunk, chunk);
  if (const int64_t tail = depth % chunk; tail != 0) {
    total = graph.add(Op::add, {total, multiply(depth - tail, 1, tail)}, {}, matmul.layer);
  }
  return as_result(graph, total, matmul);
}

Value as_sum_of_products(Graph &graph, const Node &matmul) {
  const int rank = matmul.rank();
  const ElementType wide = is_half(matmul.type) ? ElementType::f32 : matmul.type;
  Shape shape = matmul.shape;
  shape.push_back(graph[matmul.operands[0]].shape.back());
  const Indices axes = axes_of(shape);
  const auto factor = [&](size_t side, int row_axis, int column_axis) {
    Indices indices(axes.begin(), axes.begin() + rank - 2);
    indices.insert(indices.end(), {axes[row_axis], axes[column_axis]});
    return cast(graph, reindex(graph, matmul.operands[side], shape, indices), wide, matmul.layer);
  };
  const Value products = graph.add(
      Op::multiply, {factor(0, rank - 2, rank), factor(1, rank, rank - 1)}, {}, matmul.layer);
  return as_result(graph, reduced(graph, products, "add", matmul.layer), matmul);
}

std::optional<Value> reduce_long_windows(Graph &graph, const Node &pool) {
  constexpr double fewest_taps = 64;
  if (pool.op != Op::pool) {
    return std::nullopt;
  }
  const Shape &window = pool.dims("window");
  const Dim taps = element_count(window);
  const double reads = nominal(element_count(pool.shape) * taps);
  if (nominal(taps) < fewest_taps ||
      reads > 4 * nominal(element_count(graph[pool.operands[0]].shape)) || reads >= 1 << 30) {
    return std::nullopt;
  }
  Shape shape = pool.shape;
  shape.insert(shape.end(), window.begin(), window.end());
  const Indices axes = axes_of(shape);
  Indices indices(axes.begin(), axes.begin() + pool.rank());
  Shape before(pool.rank());
  Shape after(pool.rank());
  for (size_t axis = 0; axis < window.size(); ++axis) {
    before[axis + 1] = pool.dims("before")[axis];
    after[axis + 1] = pool.dims("after")[axis];
    indices[axis + 1] = axes[axis + 1] * pool.dims("strides")[axis] +
                        axes[pool.rank() + axis] * pool.dims("dilations")[axis];
  }
  const Stages stages(graph, pool);
  const Value windows =
      reindex(graph, stages.surrounded(pool.operands[0], before, after), shape, indices);
  shape = pool.shape;
  shape.push_back(taps);
  return stages.finish(stages.reduce(reshape(graph, windows, shape)));
}

Value split_scan(Graph &graph, const Node &node, int64_t segment, ElementType wide) {
  const Stages stages(graph, node, wide);
  const Value operand = node.operands[0];
  const bool is_across = rows_of(graph, node).across > 1;
  // The last segment comes before no other, so only whole ones are added up.
  const Dim earlier = max(node.shape.back() - 1, 0) / segment;
  const Attributes combining = {{"combine", node.text("combine")}};
  const Value totals = graph.add(
      Op::scan, {stages.reduce_parts(operand, earlier, segment, is_across)}, combining, node.layer);

  Indices indices = axes_of(node.shape);
  indices.back() = indices.back() / segment;
  const ElementType type = is_half(node.type) ? ElementType::f32 : node.type;
  const Value starts = stages.padded(cast(graph, totals, type, node.layer), 1, 0);
  Attributes attributes = combining;
  attributes["segment"] = Dim(segment);
  const Value parts =
      graph.add(Op::scan, {cast(graph, operand, type, node.layer)}, attributes, node.layer);
  return stages.finish(stages.combine(reindex(graph, starts, node.shape, indices), parts));
}

}  // namespace frit
