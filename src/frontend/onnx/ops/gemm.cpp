#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

Results import_matmul(Call &call) {
  call.inputs_of_one_type();
  return {matmul(call.input(0), call.input(1))};
}

Array gemm_operand(Call &call, size_t index, const std::string &transposed) {
  const Array matrix = call.input(index);
  if (matrix.rank() != 2) {
    fail("input {} must be a matrix, but is {}", index, matrix.text());
  }
  return call.flag(transposed) ? transpose(matrix, {1, 0}) : matrix;
}

Array scaled(const Array &x, double factor) {
  if (factor == 1) {
    return x;
  }
  return (is_float(x.type()) ? widened(x) : cast(x, ElementType::f64)) * factor;
}

Results import_gemm(Call &call) {
  call.inputs_of_one_type();
  const Array left = gemm_operand(call, 0, "transA");
  const Array right = gemm_operand(call, 1, "transB");
  Array result = scaled(matmul(left, right), call.real("alpha", 1));
  if (const double beta = call.real("beta", 1); call.has_input(2) && beta != 0) {
    result = result + broadcast(scaled(call.input(2), beta), result.shape());
  }
  return {cast(result, left.type())};
}

}  // namespace

Importers gemm_importers() {
  return {
      {"Gemm", 7, 3, import_gemm},
      {"MatMul", 1, 2, import_matmul},
  };
}

}  // namespace frit::onnx
