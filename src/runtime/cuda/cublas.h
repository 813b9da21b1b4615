#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/support/cuda_driver.h"

// cuBLASLt, opened on first use, and so only by an artifact that was compiled to use it.

namespace frit::runtime::cuda::cublas {

constexpr Result not_supported = 15;
constexpr int type_f32 = 0;
constexpr int type_f16 = 2;
constexpr int type_bf16 = 14;
constexpr int arithmetic_f32 = 68;

constexpr int operation_transposes_a = 3;
constexpr int operation_transposes_b = 4;
constexpr int operation_epilogue = 7;
constexpr int operation_bias = 8;
constexpr uint32_t epilogue_bias = 4;

constexpr int preference_workspace_bytes = 1;
constexpr int preference_reductions = 3;
inline constexpr std::array preference_alignments = {5, 6, 7, 8};
constexpr uint32_t reduction_in_f32 = 2;

// cublasLtMatmulHeuristicResult_t.
struct Choice {
  std::array<uint64_t, 8> algorithm = {};
  size_t workspace_bytes = 0;
  Result status = 0;
  float waves = 0;
  std::array<int, 4> reserved = {};
};

struct Functions {
#define FRIT_CUBLAS(name, symbol, ...) Result (*name)(__VA_ARGS__);
#include "runtime/cuda/cublas.def"
#undef FRIT_CUBLAS
};

// Throws a Failure if the library cannot be opened.
const Functions &functions();

// Throws a Failure unless `status` is success. `action` completes "cuBLASLt cannot ...".
void require(Result status, const char *action);

}  // namespace frit::runtime::cuda::cublas
