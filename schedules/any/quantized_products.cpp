#include "schedules/any/quantized_products.h"

#include <algorithm>

#include "schedules/any/padding.h"
#include "schedules/any/quantized.h"

namespace frit {
namespace {

// Matmuls that were merged have their weights side by side. Empty unless all are quantised alike.
std::vector<std::pair<Quantized, Shape>> parts_of(const Graph &graph, Value right) {
  const Node &node = graph[right];
  const bool is_merged = node.op == Op::concat && node.integer("axis") == node.rank() - 1;
  std::vector<std::pair<Quantized, Shape>> parts;
  for (const Value operand : is_merged ? node.operands : std::vector{right}) {
    const auto part = Quantized::of(graph, operand);
    if (!part || (!parts.empty() && part->type() != parts[0].first.type())) {
      return {};
    }
    parts.emplace_back(*part, graph[operand].shape);
  }
  return parts;
}

// The right operand of a contraction. Its scales and zeros have the columns' axes, and `groups`.
struct Weights {
  Value codes;
  Value scales;
  std::optional<Value> zeros;
};

// `outer` is the scales' shape, but for their last axis.
Weights joined(Graph &graph, std::vector<std::pair<Quantized, Shape>> parts, const Shape &outer,
               ElementType scale_type, ElementType zero_type) {
  std::vector<Value> codes;
  std::vector<Value> scales;
  std::vector<Value> zeros;
  bool has_zeros = false;
  for (auto &[part, shape] : parts) {
    Shape own = outer;
    own.push_back(shape.back());
    codes.push_back(part.take_codes(graph, /*as_unsigned=*/false));
    scales.push_back(part.scale(graph, own, scale_type));
    zeros.push_back(part.zero(graph, own, zero_type));
    has_zeros |= part.has_zero();
  }
  const auto join = [&](const std::vector<Value> &values) {
    return values.size() == 1 ? values[0] : concat(graph, values, static_cast<int>(outer.size()));
  };
  return {join(codes), join(scales), has_zeros ? std::optional(join(zeros)) : std::nullopt};
}

// `shape`, with one element along the axes from `first` to before `end`.
Shape folded(Shape shape, int first, int end) {
  std::fill(shape.begin() + first, shape.begin() + end, 1);
  return shape;
}

bool is_constant_along(const Graph &graph, const Quantized &operand, const Shape &shape, int first,
                       int end) {
  for (int axis = first; axis < end; ++axis) {
    if (shape[axis] != 1 && !operand.is_constant(graph, axis, shape[axis])) {
      return false;
    }
  }
  return operand.type().bits == 8 && operand.has_integer_zero();
}

// The sums of `codes` along the axes from `first` to before `end`, which stay.
Value sums_along(Graph &graph, Value codes, int first, int end) {
  const Shape shape = graph[codes].shape;
  const auto count = [&](int from, int to) {
    return element_count({shape.begin() + from, shape.begin() + to});
  };
  const Value grouped =
      reshape(graph, cast(graph, codes, ElementType::i32),
              {count(0, first), count(first, end), count(end, static_cast<int>(shape.size()))});
  const Value sums = reduced(graph, matrix_transpose(graph, grouped), "add");
  return reshape(graph, sums, folded(shape, first, end));
}

// A convolution pads with zeros, and a zero is not the code 0.
Value padded_with(Graph &graph, Node &convolution, Value codes, Value zero) {
  const Shape before = padding_of(convolution, "before");
  const Shape after = padding_of(convolution, "after");
  convolution.attributes["before"] = convolution.attributes["after"] =
      Shape(convolution.rank() - 2);
  if (before == Shape(before.size()) && after == before) {
    return codes;
  }
  const auto moved = [&](Op op, Value value) {
    const Value code =
        broadcast(graph, cast(graph, zero, ElementType::u8), Shape(graph[value].shape));
    return graph.add(op, {value, code}, {}, convolution.layer);
  };
  return moved(Op::add,
               padded(graph, moved(Op::subtract, codes), before, after, convolution.layer));
}

bool is_plain(const Graph &graph, const Node &contraction) {
  const bool has_plain_form =
      contraction.op == Op::matmul
          ? contraction.attributes.empty()
          : contraction.op == Op::convolution && contraction.integer("groups") == 1 &&
                !contraction.attributes.contains("wide") &&
                !contraction.attributes.contains("winograd") &&
                !contraction.attributes.contains("direct") && never_crops(contraction);
  return has_plain_form && element_count(graph[contraction.operands[1]].shape).range().min > 0;
}

}  // namespace

// The zero points stay out of the product, as terms of each row and of each column.
std::optional<Value> as_wide(Graph &graph, const Node &contraction, bool has_fp8) {
  if (!is_plain(graph, contraction) ||
      (is_integer(contraction.type) && contraction.type != ElementType::i32)) {
    return std::nullopt;
  }
  const bool is_matmul = contraction.op == Op::matmul;
  const int rank = contraction.rank();
  const int left_depth = is_matmul ? rank - 1 : 1;  // the first of the axes that a sum runs along
  const int right_depth = is_matmul ? rank - 2 : 0;
  const Shape left_shape = graph[contraction.operands[0]].shape;
  const Shape right_shape = graph[contraction.operands[1]].shape;
  auto left = Quantized::of(graph, contraction.operands[0]);
  const auto parts =
      left ? parts_of(graph, contraction.operands[1]) : decltype(parts_of(graph, 0))();
  const auto fits = [&](const auto &part) {
    return part.first.type() == left->type() &&
           is_constant_along(graph, part.first, part.second, right_depth, rank - 1);
  };
  // A sum of floats must not wrap, as one of so many products of bytes could.
  constexpr int64_t deepest = 1 << 15;
  const Dim depth = element_count({right_shape.begin() + right_depth, right_shape.end() - 1});
  if (!left || parts.empty() || !is_constant_along(graph, *left, left_shape, left_depth, rank) ||
      !std::ranges::all_of(parts, fits) ||
      (is_float(contraction.type) && !always_at_most(depth, deepest))) {
    return std::nullopt;
  }
  const ElementType real =
      contraction.type == ElementType::f64 ? ElementType::f64 : ElementType::f32;
  const Shape by_rows = folded(left_shape, left_depth, rank);
  const Shape by_columns = folded(right_shape, right_depth, rank - 1);
  const Weights right =
      joined(graph, parts, {by_columns.begin(), by_columns.end() - 1}, real, ElementType::i32);
  const Value codes = left->take_codes(graph, /*as_unsigned=*/true);
  if (left->type().is_real ? !has_fp8 || left->has_zero() || right.zeros
                           : right.zeros && !is_matmul) {
    return std::nullopt;
  }

  Node product = contraction;
  product.attributes["wide"] = Dim(1);
  const Value zero = left->zero(graph, by_rows, ElementType::i32);
  const Value rows =
      left->has_zero() && !is_matmul ? padded_with(graph, product, codes, zero) : codes;
  Value result = graph.add(product.op, {rows, right.codes}, product.attributes, product.layer);
  const auto spread = [&](Op op, Value first, Value second) {
    return with(graph, op, broadcast(graph, first, contraction.shape), second, contraction.layer);
  };
  if (left->has_zero()) {
    Value sums = sums_along(graph, right.codes, right_depth, rank - 1);
    if (right.zeros) {
      const Value count = cast(graph, iota(graph, by_columns, depth), ElementType::i32);
      sums = graph.add(Op::subtract, {sums, graph.add(Op::multiply, {*right.zeros, count})});
    }
    result = spread(Op::subtract, result, spread(Op::multiply, zero, sums));
  }
  if (right.zeros) {
    result = spread(Op::subtract, result,
                    spread(Op::multiply, sums_along(graph, codes, left_depth, rank), *right.zeros));
  }
  if (is_float(contraction.type)) {
    const Value scale = spread(Op::multiply, left->scale(graph, by_rows, real), right.scales);
    result = spread(Op::multiply, cast(graph, result, real, contraction.layer), scale);
  }
  return as_result(graph, result, contraction);
}

std::optional<Value> with_codes(Graph &graph, const Node &matmul, int group_words,
                                int depth_words) {
  if (matmul.op != Op::matmul || matmul.rank() != 2 || !is_plain(graph, matmul) ||
      (matmul.type != ElementType::f32 && !is_half(matmul.type))) {
    return std::nullopt;
  }
  const auto parts = parts_of(graph, matmul.operands[1]);
  if (parts.empty() || !known_at_load(graph)[matmul.operands[1]]) {
    return std::nullopt;
  }
  const CodeType type = parts[0].first.type();
  const int64_t depth = parts[0].second[0].evaluate({});
  const int64_t unit = int64_t{group_words} * type.per_word();
  const auto is_group = [&](int64_t length) {
    return depth % length == 0 && std::ranges::all_of(parts, [&](const auto &part) {
             return part.first.is_constant(graph, 0, length);
           });
  };
  int64_t group = depth / unit * unit;
  while (group > 0 && !is_group(group)) {
    group -= unit;
  }
  if (group == 0 || depth % (int64_t{depth_words} * type.per_word()) != 0) {
    return std::nullopt;
  }

  const Shape groups = {depth / group, matmul.shape[1]};
  Weights right = joined(graph, parts, {groups[0]}, ElementType::f32, ElementType::f32);
  // Kernels take no code for NaN, so its group's scale stands for it.
  if (type.is_real) {
    const Value all =
        reshape(graph, cast(graph, right.codes, ElementType::f32), {groups[0], group, groups[1]});
    const Value sums = reduced(graph, matrix_transpose(graph, all), "add");
    right.scales = graph.add(Op::select, {graph.add(Op::equal, {sums, sums}), right.scales, sums});
  }
  const ElementType stored = parts[0].first.scale_type(graph);
  const bool are_alike = std::ranges::all_of(
      parts, [&](const auto &part) { return part.first.scale_type(graph) == stored; });
  const bool are_whole =
      std::ranges::all_of(parts, [&](const auto &part) { return part.first.has_integer_zero(); });
  return graph.add(
      Op::matmul,
      {matmul.operands[0], words_of(graph, right.codes, type),
       cast(graph, right.scales, are_alike ? stored : ElementType::f32),
       right.zeros ? cast(graph, *right.zeros, are_whole ? ElementType::f16 : ElementType::f32)
                   : filled(graph, ElementType::f32, groups, 0)},
      {{"codes", std::string(type.name())}}, matmul.layer);
}

}  // namespace frit
