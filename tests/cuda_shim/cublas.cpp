// A stand-in for libcublasLt.so.13, for float32 alone. It prints a line for each product that it is
// given, which starts with "captured" if that goes into a graph. It takes none whose depth is 4.

#include "runtime/cuda/cublas.h"

#include <cstdio>
#include <cstring>

#include "driver.h"

namespace frit::runtime::cuda::cublas {

extern "C" {
#define FRIT_CUBLAS(name, symbol, ...) Result symbol(__VA_ARGS__);
#include "runtime/cuda/cublas.def"
#undef FRIT_CUBLAS
}

namespace {

constexpr Result success = 0;
constexpr Result invalid_value = 7;

// Column-major.
struct Layout {
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t stride = 0;

  Layout shape(int is_transposed) const {
    return is_transposed != 0 ? Layout{columns, rows} : *this;
  }

  float at(const void *data, uint64_t row, uint64_t column, int is_transposed = 0) const {
    return static_cast<const float *>(
        data)[is_transposed != 0 ? row * stride + column : column * stride + row];
  }
};

struct Operation {
  int transposes_a = 0;
  int transposes_b = 0;
  uint32_t epilogue = 1;
  const float *bias = nullptr;
};

template <typename Object>
Result make(Handle *handle, Object object) {
  *handle = new Object(object);
  return success;
}

template <typename Object>
Result destroy(Handle handle) {
  delete static_cast<Object *>(handle);
  return success;
}

template <typename Field>
Result set(Field &field, const void *value, size_t bytes) {
  if (bytes != sizeof(Field)) {
    return invalid_value;
  }
  std::memcpy(static_cast<void *>(&field), value, bytes);
  return success;
}

}  // namespace

Result cublasLtCreate(Handle *library) {
  return make(library, 0);
}

Result cublasLtDestroy(Handle library) {
  return destroy<int>(library);
}

Result cublasLtMatmulDescCreate(Handle *operation, int arithmetic, int scale_type) {
  return arithmetic == arithmetic_f32 && scale_type == type_f32 ? make(operation, Operation())
                                                                : invalid_value;
}

Result cublasLtMatmulDescDestroy(Handle operation) {
  return destroy<Operation>(operation);
}

Result cublasLtMatmulDescSetAttribute(Handle operation, int attribute, const void *value,
                                      size_t bytes) {
  Operation &fields = *static_cast<Operation *>(operation);
  switch (attribute) {
    case operation_transposes_a:
      return set(fields.transposes_a, value, bytes);
    case operation_transposes_b:
      return set(fields.transposes_b, value, bytes);
    case operation_epilogue:
      return set(fields.epilogue, value, bytes);
    case operation_bias:
      return set(fields.bias, value, bytes);
    default:
      return invalid_value;
  }
}

Result cublasLtMatrixLayoutCreate(Handle *layout, int type, uint64_t line_length, uint64_t lines,
                                  int64_t stride) {
  const Layout made = {line_length, lines, static_cast<uint64_t>(stride)};
  return type == type_f32 && made.stride >= line_length ? make(layout, made) : invalid_value;
}

Result cublasLtMatrixLayoutDestroy(Handle layout) {
  return destroy<Layout>(layout);
}

Result cublasLtMatmulPreferenceCreate(Handle *preference) {
  return make(preference, 0);
}

Result cublasLtMatmulPreferenceDestroy(Handle preference) {
  return destroy<int>(preference);
}

Result cublasLtMatmulPreferenceSetAttribute(Handle /*preference*/, int attribute,
                                            const void * /*value*/, size_t bytes) {
  return bytes == (attribute == preference_workspace_bytes ? 8 : 4) ? success : invalid_value;
}

Result cublasLtMatmulAlgoGetHeuristic(Handle /*library*/, Handle operation, Handle a, Handle b,
                                      Handle /*c*/, Handle d, Handle /*preference*/, int /*wanted*/,
                                      Choice * /*choices*/, int *found) {
  const Operation &fields = *static_cast<Operation *>(operation);
  const Layout left = static_cast<Layout *>(a)->shape(fields.transposes_a);
  const Layout right = static_cast<Layout *>(b)->shape(fields.transposes_b);
  const Layout &result = *static_cast<Layout *>(d);
  if (left.columns != right.rows || left.rows != result.rows || right.columns != result.columns) {
    return invalid_value;
  }
  *found = left.columns == 4 ? 0 : 1;
  return *found == 0 ? not_supported : success;
}

Result cublasLtMatmul(Handle /*library*/, Handle operation, const void *alpha, const void *a,
                      Handle a_layout, const void *b, Handle b_layout, const void *beta,
                      const void *c, Handle c_layout, void *d, Handle d_layout,
                      const void * /*algorithm*/, void * /*workspace*/, size_t /*workspace_bytes*/,
                      Handle stream) {
  const Operation fields = *static_cast<Operation *>(operation);
  const Layout left = *static_cast<Layout *>(a_layout);
  const Layout right = *static_cast<Layout *>(b_layout);
  const Layout addend = *static_cast<Layout *>(c_layout);
  const Layout result = *static_cast<Layout *>(d_layout);
  const float scale = *static_cast<const float *>(alpha);
  const float addend_scale = *static_cast<const float *>(beta);
  const uint64_t depth = left.shape(fields.transposes_a).columns;
  std::printf("%scublasLtMatmul %lux%lux%lu\n", stream == nullptr ? "" : "captured ",
              result.columns, depth, result.rows);
  return enqueue(stream, [=] {
    for (uint64_t column = 0; column < result.columns; ++column) {
      for (uint64_t row = 0; row < result.rows; ++row) {
        float sum = 0;
        for (uint64_t step = 0; step < depth; ++step) {
          sum += left.at(a, row, step, fields.transposes_a) *
                 right.at(b, step, column, fields.transposes_b);
        }
        sum = scale * sum + (addend_scale == 0 ? 0 : addend_scale * addend.at(c, row, column));
        static_cast<float *>(d)[column * result.stride + row] =
            sum + (fields.epilogue == epilogue_bias ? fields.bias[row] : 0);
      }
    }
    return success;
  });
}

}  // namespace frit::runtime::cuda::cublas
