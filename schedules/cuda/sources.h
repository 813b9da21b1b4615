#pragma once

// The text of the .cuh files in and under this folder, embedded when Frit is built.

namespace frit {

extern const char *const prelude_source;
extern const char *const mma_source;
extern const char *const mma_gemm_source;
extern const char *const gemv_source;
extern const char *const fixed_point_row_source;
extern const char *const dequantizing_gemv_source;
extern const char *const halo_convolution_source;
extern const char *const softmax_source;
extern const char *const attention_source;
extern const char *const split_kv_source;
extern const char *const score_ops_source;
extern const char *const attention_gradient_source;
extern const char *const few_queries_source;
extern const char *const decode_attention_source;
extern const char *const hopper_source;
extern const char *const epilogue_source;
extern const char *const split_operands_source;
extern const char *const hopper_gemm_source;
extern const char *const hopper_strips_source;
extern const char *const hopper_attention_source;
extern const char *const hopper_attention_gradient_source;

}  // namespace frit
