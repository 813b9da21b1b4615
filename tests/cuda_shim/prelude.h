#pragma once

// CUDA C++, as far as printed kernels use it, for a host compiler. It is put before each kernel,
// and includes no library header so that the kernel compiles quickly.

#include "kernel.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Shared memory is the one dynamic array below.
#define __shared__

extern "C" {
__align__(1024) unsigned char frit_shared[shim::most_shared_bytes];
}

namespace shim {

static const Device *device;

template <typename To, typename From>
To bits_as(From value) {
  To result = {};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

// A lane that did not come gives all ones, which is a NaN, where a GPU gives anything.
template <typename T>
T shuffle(unsigned mask, T value, unsigned lane) {
  const Meeting *meeting = device->meet(mask, bits_as<Word>(value));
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

template <auto kernel>
constexpr Kernel on_host() {
  using Own = decltype(signature_of(kernel));
  const auto run_thread = [](const Device *running, void *const *parameters) {
    device = running;
    Own::call(kernel, parameters, Own());
  };
  return {run_thread, Own::bytes, frit_shared};
}

}  // namespace shim

// What -fsanitize=alignment calls. The process has no library for that sanitizer.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *, void *) {
  shim::device->report("a misaligned access");
}

#define threadIdx (shim::device->thread)
#define blockIdx (shim::device->block)
#define blockDim (shim::device->threads)
#define gridDim (shim::device->blocks)

inline void __syncthreads(int line = __builtin_LINE()) {
  shim::device->synchronize(line);
}

inline void __syncwarp(unsigned mask = ~0U) {
  shim::device->meet(mask, 0);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, unsigned width = shim::warp_size) {
  return shim::shuffle(mask, value, shim::device->lane / width * width + source % width);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device->lane;
  return shim::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device->lane;
  return shim::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, unsigned width = shim::warp_size) {
  const unsigned lane = shim::device->lane;
  const unsigned other = lane ^ bits;
  return shim::shuffle(mask, value, other / width <= lane / width ? other : lane);
}

#define SHIM_BITS(name, To, From)    \
  inline To name(From value) {       \
    return shim::bits_as<To>(value); \
  }
SHIM_BITS(__int_as_float, float, int)
SHIM_BITS(__uint_as_float, float, unsigned)
SHIM_BITS(__float_as_int, int, float)
SHIM_BITS(__float_as_uint, unsigned, float)
SHIM_BITS(__longlong_as_double, double, long long)
SHIM_BITS(__double_as_longlong, long long, double)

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

// On a GPU, each of these three is one `cvt` instruction.

inline float frit_widen_f16(unsigned short bits) {
  return static_cast<float>(shim::bits_as<_Float16>(bits));
}

inline unsigned short frit_narrow_f16(float value) {
  return shim::bits_as<unsigned short>(static_cast<_Float16>(value));
}

inline unsigned short frit_narrow_bf16(float value) {
  const auto bits = shim::bits_as<unsigned>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
