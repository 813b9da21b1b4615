// What every CUDA kernel may call, after ../prelude.h.

extern __shared__ __align__(16) unsigned char frit_shared[];

// From sm_90 on, a kernel may start while the one before it still runs. Until it has awaited that
// one, it may read nothing but weights and write nothing. Most let the next start only then: more
// kernels in waiting would crowd each other's blocks onto a few multiprocessors.
FRIT_INLINE void frit_let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

FRIT_INLINE void frit_await_earlier_kernels(bool lets_next_start = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (lets_next_start) {
    frit_let_next_kernel_start();
  }
}

FRIT_INLINE void frit_prefetch_line(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The first block brings a small weight to the cache, so that no block waits for memory to get it.
FRIT_INLINE void frit_prefetch_weight(const void *weight, int bytes) {
  if (blockIdx.x == 0 && threadIdx.y == 0 && threadIdx.z == 0) {
    for (int line = threadIdx.x * 128; line < bytes; line += blockDim.x * 128) {
      frit_prefetch_line(static_cast<const u8 *>(weight) + line);
    }
  }
}

template <typename Number>
FRIT_INLINE Number frit_shuffle(Number value, int mask) {
  return static_cast<Number>(__shfl_xor_sync(~0U, value, mask));
}

// The lanes of the warp that have the same value, of so many bits.
FRIT_INLINE u32 frit_equal_lanes(int value, int bits) {
  u32 lanes = ~0U;
#pragma unroll
  for (int bit = 0; bit < bits; ++bit) {
    const bool is_set = (value >> bit & 1) != 0;
    lanes &= __ballot_sync(~0U, is_set) ^ (is_set ? 0 : ~0U);
  }
  return lanes;
}

// Gives its operand, once the warp's earlier accesses of memory are done.
template <typename Number>
FRIT_INLINE Number frit_after_lanes(Number value) {
  __syncwarp();
  return value;
}

// 0 only if two integers are equal, in a way that neither compiler turns into a comparison.
template <typename Left, typename Right>
FRIT_INLINE u32 frit_difference(Left left, Right right) {
  u32 bits = static_cast<u32>(left);
  asm("xor.b32 %0, %0, %1;" : "+r"(bits) : "r"(static_cast<u32>(right)));
  return sizeof(Left) > 4 ? bits | static_cast<u64>(left ^ right) >> 32 : bits;
}

// 0 in place of a subnormal result.
FRIT_INLINE float frit_power_of_two(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

// To one unit in the last place, and 0 in place of a subnormal result. A division would branch.
FRIT_INLINE float frit_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// Markstein's correction rounds as a division does, but for the last place of a quotient under
// 1e-30, and has no branch. What is left over is NaN for an infinity.
FRIT_INLINE float frit_over_constant(float x, float divisor) {
  const float estimate = __fmul_rn(x, 1 / divisor);
  const float left_over = fmaf(-estimate, divisor, x);
  return fabsf(left_over) > 0 ? fmaf(left_over, 1 / divisor, estimate) : estimate;
}

// The sigmoid of -x, in four instructions. It errs as a change in the last place of x would.
FRIT_INLINE float frit_over_one_plus_exp(float x) {
  return frit_reciprocal(1 + frit_power_of_two(x * 1.44269504F));
}

FRIT_INLINE float frit_one_plus_tanh(float x) {
  return frit_reciprocal(fmaf(frit_power_of_two(x * -2.88539008F), 0.5F, 0.5F));
}

FRIT_INLINE float frit_minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

FRIT_INLINE float frit_maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// GELU's curve, to within 2e-7, in half the instructions that `erff` takes. The polynomial is a
// minimax fit to log2(1 - erf), which falls all the way to -inf, so it needs no clamp.
FRIT_INLINE float frit_one_plus_erf(float x) {
  const float size = fabsf(x);
  float sum = -3.9172548e-05F;
  sum = fmaf(sum, size, 0.000397308992F);
  sum = fmaf(sum, size, -0.00134302059F);
  sum = fmaf(sum, size, -0.000995748211F);
  sum = fmaf(sum, size, 0.0284290109F);
  sum = fmaf(sum, size, -0.148552373F);
  sum = fmaf(sum, size, -0.918403566F);
  sum = fmaf(sum, size, -1.6279093F);
  const float tail = frit_power_of_two(sum * size);
  return x < 0 ? tail : 2 - tail;
}

FRIT_INLINE float frit_widen_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

FRIT_INLINE u16 frit_narrow_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// The instruction for one number shares the slow unit of `ex2`, and that for a pair does not.
FRIT_INLINE float frit_round_bf16(float value) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(value));
  return frit_bits<float>(pair);
}

FRIT_INLINE u16 frit_narrow_bf16(float value) {
  return frit_bits<u32>(frit_round_bf16(value)) >> 16;
}

// Neighbouring elements, which move in accesses of up to 16 bytes.
template <typename Element, int lanes>
struct alignas(sizeof(Element) * lanes < 16 ? sizeof(Element) * lanes : 16) FritVector {
  Element lane[lanes];
};

FRIT_INLINE bool frit_is_aligned(const void *buffer) {
  return reinterpret_cast<u64>(buffer) % 16 == 0;
}

// `index` is a multiple of `lanes`, so the access is aligned if the buffer is.
template <int lanes, typename Element>
FRIT_INLINE FritVector<Element, lanes> frit_load(const Element *buffer, int index,
                                                 bool is_aligned) {
  // The compiler would take a pair of halves apart, and load each by itself.
  if constexpr (lanes * sizeof(Element) == sizeof(u32)) {
    if (is_aligned) {
      return frit_bits<FritVector<Element, lanes>>(*reinterpret_cast<const u32 *>(buffer + index));
    }
  } else if (is_aligned) {
    return *reinterpret_cast<const FritVector<Element, lanes> *>(buffer + index);
  }
  FritVector<Element, lanes> vector;
  for (int lane = 0; lane < lanes; ++lane) {
    vector.lane[lane] = buffer[index + lane];
  }
  return vector;
}

template <int lanes, typename Element>
FRIT_INLINE void frit_store(Element *buffer, int index, bool is_aligned,
                            const FritVector<Element, lanes> &vector) {
  if (is_aligned) {
    *reinterpret_cast<FritVector<Element, lanes> *>(buffer + index) = vector;
    return;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    buffer[index + lane] = vector.lane[lane];
  }
}

// Narrows two neighbours with each instruction.
template <int lanes>
FRIT_INLINE void frit_store_bf16(u16 *buffer, int index, bool is_aligned,
                                 const FritVector<float, lanes> &wide) {
  FritVector<u16, lanes> narrow;
#pragma unroll
  for (int lane = 0; lane < lanes; lane += 2) {
    asm("{ .reg .b32 pair; cvt.rn.bf16x2.f32 pair, %3, %2; mov.b32 {%0, %1}, pair; }"
        : "=h"(narrow.lane[lane]), "=h"(narrow.lane[lane + 1])
        : "f"(wide.lane[lane]), "f"(wide.lane[lane + 1]));
  }
  frit_store<lanes>(buffer, index, is_aligned, narrow);
}

// Of a list of calls, each `stride` words that start with its first block, that of this block.
FRIT_INLINE const long long *frit_own_call(const long long *words, int calls, int stride) {
  int first = 0;
  while (calls > 1) {
    const int half = calls / 2;
    first += words[(first + half) * stride] <= blockIdx.x ? half : 0;
    calls -= half;
  }
  return words + first * stride;
}
