#include "quantize/spelling.h"

#include <limits>
#include <map>
#include <numeric>

#include "ir/compose.h"
#include "ir/rewrite.h"
#include "quantize/rounding.h"

namespace frit::tools {
namespace {

constexpr ElementType f32 = ElementType::f32;

// Over all but the first axis, which the result alone has of any length.
Value of_each_row(Graph &graph, Value rows, const char *combine) {
  const Shape shape = graph[rows].shape;
  Shape kept(shape.size(), 1);
  kept[0] = shape[0];
  const Value flat =
      reshape(graph, rows, {shape[0], element_count({shape.begin() + 1, shape.end()})});
  return reshape(graph, reduced(graph, flat, combine), kept);
}

// As after a ReLU. Its zero point is then 0, which a convolution can pad with.
bool is_never_negative(const Graph &graph, Value value) {
  const Node &node = graph[value];
  if (node.op == Op::maximum && uniform_value(graph, node.operands[1]) >= 0) {
    return true;
  }
  const bool keeps_sign = node.op == Op::reindex || node.op == Op::pool ||
                          (node.op == Op::cast && is_float(node.type)) ||
                          (node.op == Op::minimum && uniform_value(graph, node.operands[1]) >= 0);
  return keeps_sign && is_never_negative(graph, node.operands[0]);
}

struct Scaling {
  Value scale;
  Value zero;  // a whole f32
};

Scaling scaling_of_rows(Graph &graph, Value rows, CodeType type, bool is_unsigned) {
  const auto scale_for = [&](Value range, double codes) {
    return with_number(graph, Op::maximum, with_number(graph, Op::multiply, range, 1 / codes),
                       std::numeric_limits<float>::min());
  };
  if (type.is_real || is_unsigned) {
    return {scale_for(of_each_row(graph, graph.add(Op::abs, {rows}), "maximum"),
                      type.is_real ? 448 : 255),
            filled(graph, f32, {}, 0)};
  }
  const Value low = with_number(graph, Op::minimum, of_each_row(graph, rows, "minimum"), 0.0);
  const Value high = with_number(graph, Op::maximum, of_each_row(graph, rows, "maximum"), 0.0);
  const Value scale = scale_for(with(graph, Op::subtract, high, low), 255);
  return {scale,
          graph.add(Op::round, {with(graph, Op::divide, graph.add(Op::negate, {low}), scale)})};
}

// Adding 2^23 leaves a whole number in a float's lowest bits.
Value to_bytes(Graph &graph, Value scaled, Value zero) {
  constexpr double whole = 0x1p23;
  const Value moved = with(graph, Op::add, scaled, with_number(graph, Op::add, zero, whole));
  const Value clamped =
      with_number(graph, Op::minimum, with_number(graph, Op::maximum, moved, whole), whole + 255);
  return cast(graph, graph.add({Op::bitcast, ElementType::i32, graph[clamped].shape, {clamped}}),
              ElementType::u8);
}

}  // namespace

Value smoothed(Graph &graph, Value rows, const RowCoding &coding, bool divides) {
  if (coding.smoothing.empty()) {
    return rows;
  }
  std::vector<double> factors;
  for (const float factor : coding.smoothing) {
    factors.push_back(divides ? 1 / factor : factor);
  }
  const Value vector = constant(graph, Tensor::of_reals(f32, {std::ssize(factors)}, factors));
  return with(graph, Op::multiply, cast(graph, rows, f32), vector);
}

Value rounded_rows(Graph &graph, Value rows, const Layer &layer, CodeType type, bool narrows) {
  const ElementType own = graph[rows].type;
  const RowCoding coding = coding_of(layer, type);
  const bool is_unsigned = is_never_negative(graph, rows);
  rows = smoothed(graph, cast(graph, narrows ? cast(graph, rows, ElementType::bf16) : rows, f32),
                  coding, /*divides=*/true);
  const auto [scale, zero] = coding.fixed ? Scaling{filled(graph, f32, {}, coding.fixed->scale),
                                                    filled(graph, f32, {}, coding.fixed->zero)}
                                          : scaling_of_rows(graph, rows, type, is_unsigned);
  const Value inverse =
      with(graph, Op::divide, filled(graph, f32, Shape(graph[scale].shape), 1), scale);
  const Value scaled = with(graph, Op::multiply, rows, inverse);
  Value centred = cast(graph, scaled, ElementType::f8e4m3);
  if (!type.is_real) {
    centred =
        with(graph, Op::subtract, cast(graph, to_bytes(graph, scaled, zero), ElementType::i32),
             cast(graph, zero, ElementType::i32));
  }
  return cast(graph, with(graph, Op::multiply, cast(graph, centred, f32), scale), own);
}

Value dequantized_matrix(Graph &graph, const Layer &layer, Format format) {
  Value codes = graph.add({Op::weight,
                           codes_type(format),
                           codes_shape(layer, format),
                           {},
                           {{"name", layer.name + ".codes"}}});
  if (format.type.bits == 4) {
    codes = with_number(graph, Op::subtract,
                        cast(graph, unpack_bytes(graph, codes, layer.depth(), 4), ElementType::i32),
                        8.0);
  }
  const Value scales = graph.add({Op::weight,
                                  scales_type(format),
                                  scales_shape(layer, format),
                                  {},
                                  {{"name", layer.name + ".scales"}}});
  const Shape shape = {layer.columns(), layer.depth()};
  const Indices axes = axes_of(shape);
  const Dim group = format.quantizes_rows ? 0 : axes[1] / group_length;
  return with(graph, Op::multiply, cast(graph, codes, f32),
              reindex(graph, cast(graph, scales, f32), shape, {axes[0], group}));
}

Model respelled(const Model &model, const std::vector<Layer> &layers,
                const Respelling &respelling) {
  Model result = model;
  for (size_t entry = 0; entry < model.entries.size(); ++entry) {
    std::map<Value, size_t> by_use;
    std::map<std::string, size_t> tables;
    for (size_t position = 0; position < layers.size(); ++position) {
      for (const Layer::Use &use : layers[position].uses) {
        if (use.entry == entry) {
          by_use.emplace(use.contraction, position);
        }
      }
      if (layers[position].is_table) {
        tables.emplace(layers[position].weight, position);
      }
    }
    std::map<size_t, std::optional<Value>> matrices;
    const auto matrix_of = [&](Graph &graph, size_t position) {
      return matrices.contains(position) ? matrices[position]
                                         : matrices[position] = respelling.matrix(graph, position);
    };
    const auto respell = [&](Graph &graph, Node node, Value original) -> std::optional<Value> {
      if (node.op == Op::weight && tables.contains(node.text("name"))) {
        const auto matrix = matrix_of(graph, tables.at(node.text("name")));
        return matrix ? std::optional(cast(graph, *matrix, node.type)) : std::nullopt;
      }
      const auto matrix =
          by_use.contains(original) ? matrix_of(graph, by_use.at(original)) : std::nullopt;
      if (!matrix) {
        return std::nullopt;
      }
      const Layer &layer = layers[by_use.at(original)];
      std::vector<int> order(layer.shape.size());
      std::iota(order.begin(), order.end() - 1, 1);
      node.operands = {
          cast(graph, respelling.rows(graph, by_use.at(original), node.operands[0]), node.type),
          transpose(graph, reshape(graph, cast(graph, *matrix, node.type), layer.shape), order)};
      return graph.add(std::move(node));
    };
    result.entries[entry].graph = rewrite(model.entries[entry].graph, respell);
  }
  return result;
}

}  // namespace frit::tools
