#include "schedules/cuda/gemm/cublas_gemm.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/layout.h"

namespace frit {
namespace {

using Matrix = runtime::Gemm<Dim>::Matrix;

constexpr int64_t line_alignment = 16;
// In the sweep of docs/performance.md, cuBLAS wins or draws at every product of 16 bits that is
// this large and that it can take, and wins at no other.
constexpr int64_t least_rows = 9;
constexpr int64_t least_multiplications = 800'000'000;

// What a value is, behind its views and the casts that round to no less than `kept`.
View origin_of(const Graph &kernel, Value value, Indices indices, ElementType kept) {
  while (true) {
    const Node &node = kernel[value];
    const bool is_exact = node.op == Op::cast && is_float(kernel[node.operands[0]].type) &&
                          (node.type == ElementType::f32 || node.type == kept);
    if (node.op == Op::reindex) {
      indices = substitute(node.dims("indices"), indices);
    } else if (node.op != Op::copy && !is_exact) {
      return {value, indices};
    }
    value = node.operands[0];
  }
}

std::vector<View> terms_of(const Graph &kernel, Value sum, ElementType type) {
  constexpr size_t most_terms = 3;
  std::vector<View> terms = {origin_of(kernel, sum, axes_of(kernel[sum].shape), type)};
  for (size_t index = 0; index < terms.size() && terms.size() <= most_terms;) {
    const View term = terms[index];
    const Node &node = kernel[term.source];
    if (node.op == Op::add) {
      // A sum that is rounded and then added to is no longer the library's arithmetic.
      terms[index] = origin_of(kernel, node.operands[0], term.indices, ElementType::f32);
      terms.push_back(origin_of(kernel, node.operands[1], term.indices, ElementType::f32));
    } else {
      ++index;
    }
  }
  return terms;
}

// `position` is over the two axes of `shape`. A matrix of one row repeated has a stride of 0.
std::optional<Matrix> matrix_at(const Dim &position, const Shape &shape, ElementType type) {
  const Dim origin = position.substitute(Indices{0, 0});
  const std::optional<Shape> strides = strides_of(position - origin, shape);
  const int64_t piece = line_alignment / bytes_of(type);
  if (!strides || !always_divides(piece, origin)) {
    return std::nullopt;
  }
  for (const size_t along : {1, 0}) {
    const Dim stride = shape[1 - along] == 1 ? shape[along] : strides->at(1 - along);
    if (strides->at(along) == 1 && always_divides(piece, stride) &&
        (stride == 0 || always_at_most(shape[along], stride))) {
      return Matrix{0, origin * bytes_of(type), stride, along == 0};
    }
  }
  return std::nullopt;
}

std::optional<Matrix> input_matrix(const Graph &kernel, const View &view, const Shape &shape,
                                   ElementType type) {
  const Node &input = kernel[view.source];
  if (input.op != Op::input || input.type != type) {
    return std::nullopt;
  }
  std::optional<Matrix> matrix = matrix_at(flatten(view.indices, input.shape), shape, type);
  if (matrix) {
    const std::vector<Value> inputs = kernel.nodes_of(Op::input);
    matrix->argument = std::ranges::find(inputs, view.source) - inputs.begin();
  }
  return matrix;
}

bool describe_operands(const Graph &kernel, const Node &matmul, runtime::Gemm<Dim> &product) {
  const auto origin = [&](Value operand) {
    return origin_of(kernel, operand, axes_of(kernel[operand].shape), ElementType::f32);
  };
  const ElementType type = kernel[origin(matmul.operands[0]).source].type;
  if (!is_half(type) && type != ElementType::f32) {
    return false;
  }
  product.operand_type = type;
  product.depth = kernel[matmul.operands[0]].shape[1];
  for (const size_t side : {0, 1}) {
    const Value operand = matmul.operands[side];
    const auto matrix = input_matrix(kernel, origin(operand), kernel[operand].shape, type);
    if (!matrix || matrix->stride == 0) {
      return false;
    }
    (side == 0 ? product.left : product.right) = *matrix;
  }
  return product.result_type == type || product.result_type == ElementType::f32;
}

bool describe_term(const Graph &kernel, const View &term, runtime::Gemm<Dim> &product) {
  const auto matrix =
      input_matrix(kernel, term, {product.rows, product.columns}, product.result_type);
  if (!matrix || matrix->is_transposed) {
    return false;
  }
  if (matrix->stride == product.result.stride && !product.addend) {
    product.addend = matrix;
    return true;
  }
  if ((matrix->stride == 0 || product.rows == 1) && !product.bias) {
    product.bias = matrix;
    return product.result_type == product.operand_type;
  }
  return false;
}

}  // namespace

std::optional<runtime::Gemm<Dim>> as_cublas_gemm(const Graph &kernel, LibraryUse use) {
  const std::vector<Value> matmuls = kernel.nodes_of(Op::matmul);
  if (use == LibraryUse::never || matmuls.size() != 1 || kernel.outputs.size() != 1) {
    return std::nullopt;
  }
  const Node &matmul = kernel[matmuls[0]];
  const Value output = kernel.outputs[0].value;
  const Value sum = view_of(kernel, output).source;
  const std::optional<Dim> position = store_position(kernel, output);
  // Any attribute, such as a norm's or a user's schedule, asks for more than a product.
  if (matmul.rank() != 2 || !matmul.attributes.empty() || kernel[sum].shape != matmul.shape ||
      !position) {
    return std::nullopt;
  }
  runtime::Gemm<Dim> product{
      .result_type = kernel[output].type, .rows = matmul.shape[0], .columns = matmul.shape[1]};
  const auto result = matrix_at(*position, matmul.shape, product.result_type);
  if (!result || result->is_transposed || !describe_operands(kernel, matmul, product)) {
    return std::nullopt;
  }
  product.result = *result;
  product.result.argument = kernel.nodes_of(Op::input).size();

  int products = 0;
  for (const View &term : terms_of(kernel, sum, product.result_type)) {
    if (term.source == matmuls[0] && term.indices == axes_of(matmul.shape)) {
      ++products;
    } else if (!describe_term(kernel, term, product)) {
      return std::nullopt;
    }
  }
  product.slack = use == LibraryUse::always ? product.depth - 1
                  : is_half(product.operand_type)
                      ? min(product.rows - least_rows,
                            product.rows * product.depth * product.columns - least_multiplications)
                      : Dim(-1);
  return products == 1 && !always_at_most(product.slack, -1) ? std::optional(product)
                                                             : std::nullopt;
}

}  // namespace frit
