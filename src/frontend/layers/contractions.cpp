#include <cmath>
#include <limits>
#include <string>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"

namespace frit {
namespace {

Shape batch_of(const Array &matrices) {
  return subshape(matrices.shape(), 0, matrices.rank() - 2);
}

Array with_batch(const Array &matrices, const Shape &batch, ElementType type) {
  return broadcast(cast(matrices, type),
                   joined({batch, {matrices.extent(-2), matrices.extent(-1)}}));
}

// One matrix on the right serves every row of the left, whatever the left's batch axes.
Array rows_by_matrix(const Array &left, const Array &right) {
  const Shape rows = subshape(left.shape(), 0, left.rank() - 1);
  const Array flat = reshape(left, {element_count(rows), left.extent(-1)});
  return reshape(left.builder().add(Op::matmul, {flat, right}), joined({rows, {right.extent(1)}}));
}

double default_scale(const Array &queries) {
  const std::optional<int64_t> depth = queries.extent(-1).constant();
  if (!depth) {
    fail("attention over queries {} needs a scale, since their depth is not fixed", queries.text());
  }
  return *depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(*depth));
}

}  // namespace

Array matmul(const Array &left, const Array &right) {
  if (left.rank() == 0 || right.rank() == 0) {
    fail("cannot multiply {} by {}: a matmul takes no scalar", left.text(), right.text());
  }
  const Dim depth = right.extent(right.rank() == 1 ? 0 : -2);
  if (left.extent(-1) != depth) {
    if (take_as_equal(left.builder(), left.extent(-1), depth)) {
      return matmul(fitted(left, {depth}), right);
    }
    fail("cannot multiply {} by {}: the depths {} and {} differ", left.text(), right.text(),
         left.extent(-1).text(), depth.text());
  }
  const ElementType type = promoted(left.type(), right.type());
  if (right.rank() == 1) {
    return take(matmul(left, reshape(right, {depth, 1})), Dim(0), -1);
  }
  if (right.rank() == 2) {
    return rows_by_matrix(cast(left, type), cast(right, type));
  }
  if (left.rank() == 1) {
    return take(matmul(reshape(left, {1, depth}), right), Dim(0), -2);
  }
  const Shape batch = common_shape(left.builder(), batch_of(left), batch_of(right));
  return left.builder().add(Op::matmul,
                            {with_batch(left, batch, type), with_batch(right, batch, type)});
}

Array repeat_heads(const Array &x, const Dim &heads) {
  const Dim own = x.extent(-3);
  if (own == heads) {
    return x;
  }
  if (own == 0 || !always_divides(own, heads)) {
    fail("{} heads cannot share the {} heads of {} evenly", heads.text(), own.text(), x.text());
  }
  Shape shape = x.shape();
  shape[x.axis(-3)] = heads;
  Indices indices = axes_of(shape);
  indices[x.axis(-3)] = indices[x.axis(-3)] / (heads / own);
  return reindex(x, shape, indices);
}

Array attention(const Array &queries, const Array &keys, const Array &values,
                const AttentionOptions &options) {
  if (queries.rank() < 2 || keys.rank() < 2 || values.rank() < 2 ||
      queries.extent(-1) != keys.extent(-1) || keys.extent(-2) != values.extent(-2)) {
    fail(
        "attention needs [..., queries, depth], [..., keys, depth] and [..., keys, width], "
        "but is given {}, {} and {}",
        queries.text(), keys.text(), values.text());
  }
  std::vector<Array> operands = {queries, keys, values};
  Shape batch;
  ElementType type = queries.type();
  for (Array &operand : operands) {
    if (queries.rank() > 2 && operand.rank() > 2 && queries.extent(-3) != 1) {
      operand = repeat_heads(operand, queries.extent(-3));
    }
    batch = broadcast_shapes(batch, batch_of(operand));
    type = promoted(type, operand.type());
  }
  for (Array &operand : operands) {
    operand = with_batch(operand, batch, type);
  }
  if (options.mask) {
    const Array bias = options.mask->type() == ElementType::boolean
                           ? select(*options.mask, 0.0, -std::numeric_limits<double>::infinity())
                           : *options.mask;
    operands.push_back(
        broadcast(cast(bias, type), joined({batch, {queries.extent(-2), keys.extent(-2)}})));
  }
  return queries.builder().add(Op::attention, operands,
                               {{"scale", options.scale ? *options.scale : default_scale(queries)},
                                {"causal", Dim(options.causal ? 1 : 0)},
                                {"masked_rows", std::string("zero")}});
}

}  // namespace frit
