#pragma once

// CUDA C++, as far as printed kernels use it, for a host compiler. It is put before each kernel,
// and includes no library header so that the kernel compiles quickly.

#include "kernel.h"

#define __CUDACC__
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __cluster_dims__(...)

// What translate.h makes of an `asm` statement, which is decoded when it first runs.
#define SHIM_ASM(text, constraints, ...)                        \
  do {                                                          \
    static const shim::Statement *statement;                    \
    if (statement == nullptr) {                                 \
      statement = shim::device.decode(text, constraints);       \
    }                                                           \
    shim::device.execute(statement __VA_OPT__(, ) __VA_ARGS__); \
  } while (false)
#define SHIM_OUTPUT(...) (shim::Word) __builtin_addressof(__VA_ARGS__)
#define SHIM_FLOAT(...) (shim::Word) __builtin_bit_cast(unsigned, (__VA_ARGS__))
#define SHIM_BITS(...) (shim::Word)(__VA_ARGS__)

namespace shim {

static Device device;

template <typename To, typename From>
To bits_as(From value) {
  To result = {};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

// A lane that did not come gives all ones, which is a NaN, where a GPU gives anything.
template <typename T>
T shuffle(unsigned mask, T value, unsigned lane) {
  const Meeting *meeting = device.meet(mask, bits_as<Word>(value));
  return bits_as<T>((meeting->present >> lane & 1) != 0 ? meeting->values[lane] : ~Word{0});
}

template <typename... Parameters>
struct Signature {
  static constexpr unsigned bytes[] = {sizeof(Parameters)..., 0};

  template <typename... Done>
  static void call(void (*kernel)(Parameters...), void *const *, Signature<>, Done... done) {
    kernel(done...);
  }

  template <typename Next, typename... Rest, typename... Done>
  static void call(void (*kernel)(Parameters...), void *const *next, Signature<Next, Rest...>,
                   Done... done) {
    call(kernel, next + 1, Signature<Rest...>(), done..., *static_cast<Next *>(*next));
  }
};

template <typename... Parameters>
Signature<Parameters...> signature_of(void (*)(Parameters...));

template <auto kernel, unsigned cluster_x, unsigned cluster_y = 1, unsigned cluster_z = 1>
constexpr Kernel on_host() {
  static_assert(cluster_y == 1 && cluster_z == 1, "the CUDA shim has clusters only along x");
  using Own = decltype(signature_of(kernel));
  const auto run_thread = [](void *const *parameters) { Own::call(kernel, parameters, Own()); };
  return {run_thread, Own::bytes, cluster_x, __CUDA_ARCH__ / 10, &device};
}

}  // namespace shim

// What -fsanitize=alignment calls. The process has no library for that sanitizer.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *, void *) {
  shim::device.report("a misaligned access");
}

#define threadIdx (shim::device.thread)
#define blockIdx (shim::device.block)
#define blockDim (shim::device.threads)
#define gridDim (shim::device.blocks)

inline void __syncthreads(int line = __builtin_LINE()) {
  shim::device.synchronize(line, false);
}

inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return shim::device.synchronize(line, vote != 0);
}

inline void __syncwarp(unsigned mask = ~0U) {
  shim::device.meet(mask, 0);
}

inline int __popc(unsigned bits) {
  return __builtin_popcount(bits);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const shim::Meeting *meeting = shim::device.meet(mask, vote != 0);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < shim::warp_size; ++lane) {
    votes |= (meeting->values[lane] & 1) << lane;
  }
  return votes & meeting->present;
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, unsigned width = shim::warp_size) {
  return shim::shuffle(mask, value, shim::device.lane / width * width + source % width);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device.lane;
  return shim::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device.lane;
  return shim::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device.lane;
  const unsigned other = lane ^ bits;
  return shim::shuffle(mask, value, other / width <= lane / width ? other : lane);
}

#define SHIM_CAST(name, To, From)    \
  inline To name(From value) {       \
    return shim::bits_as<To>(value); \
  }
SHIM_CAST(__int_as_float, float, int)
SHIM_CAST(__uint_as_float, float, unsigned)
SHIM_CAST(__float_as_int, int, float)
SHIM_CAST(__float_as_uint, unsigned, float)
SHIM_CAST(__longlong_as_double, double, long long)
SHIM_CAST(__double_as_longlong, long long, double)

#define SHIM_VECTORS(name, T)                         \
  struct __align__(2 * sizeof(T)) name##2 {           \
    T x, y;                                           \
  };                                                  \
  struct __align__(4 * sizeof(T)) name##4 {           \
    T x, y, z, w;                                     \
  };                                                  \
  inline name##2 make_##name##2(T x, T y) {           \
    return {x, y};                                    \
  }                                                   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { \
    return {x, y, z, w};                              \
  }
SHIM_VECTORS(float, float)
SHIM_VECTORS(int, int)
SHIM_VECTORS(uint, unsigned)

#define SHIM_UNARY(name)           \
  extern "C" float name##f(float); \
  extern "C" double name(double);
#define SHIM_BINARY(name)                 \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double);
SHIM_UNARY(acos)
SHIM_UNARY(acosh)
SHIM_UNARY(asin)
SHIM_UNARY(asinh)
SHIM_UNARY(atan)
SHIM_UNARY(atanh)
SHIM_UNARY(ceil)
SHIM_UNARY(cos)
SHIM_UNARY(cosh)
SHIM_UNARY(erf)
SHIM_UNARY(exp)
SHIM_UNARY(exp2)
SHIM_UNARY(fabs)
SHIM_UNARY(floor)
SHIM_UNARY(log)
SHIM_UNARY(nearbyint)
SHIM_UNARY(rint)
SHIM_UNARY(sin)
SHIM_UNARY(sinh)
SHIM_UNARY(sqrt)
SHIM_UNARY(tan)
SHIM_UNARY(tanh)
SHIM_UNARY(trunc)
SHIM_BINARY(atan2)
SHIM_BINARY(copysign)
SHIM_BINARY(fmax)
SHIM_BINARY(fmin)
SHIM_BINARY(fmod)
SHIM_BINARY(pow)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

inline float rsqrtf(float value) {
  return 1 / sqrtf(value);
}

#define SHIM_EXTREMES(T)                \
  inline T min(T left, T right) {       \
    return right < left ? right : left; \
  }                                     \
  inline T max(T left, T right) {       \
    return left < right ? right : left; \
  }
SHIM_EXTREMES(int)
SHIM_EXTREMES(unsigned)
SHIM_EXTREMES(long long)
SHIM_EXTREMES(unsigned long long)

template <typename T>
T __ldg(const T *address) {
  return *address;
}

extern "C" void *memcpy(void *, const void *, decltype(sizeof(0)));

inline float __fmul_rn(float left, float right) {
  return left * right;
}

inline double __dmul_rn(double left, double right) {
  return left * right;
}

inline bool isfinite(float value) {
  return __builtin_isfinite(value);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const shim::Word bytes = shim::Word{high} << 32 | low;
  unsigned result = 0;
  for (int place = 0; place < 4; ++place) {
    result |= (bytes >> (selectors >> place * 4 & 7) * 8 & 0xff) << place * 8;
  }
  return result;
}

inline shim::Word __cvta_generic_to_shared(const void *pointer) {
  return static_cast<const unsigned char *>(pointer) - shim::device.cluster_shared;
}
