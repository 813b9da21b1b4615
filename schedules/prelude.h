// What all printed code may call. It needs no header, so NVRTC compiles it with no Toolkit.

#ifdef __CUDACC__
#define FRIT_INLINE __device__ __forceinline__
#else
#define FRIT_INLINE inline __attribute__((always_inline))
#endif

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

template <typename To, typename From>
FRIT_INLINE To frit_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <typename Number>
FRIT_INLINE Number frit_min(Number left, Number right) {
  return left < right ? left : right;
}

template <typename Number>
FRIT_INLINE Number frit_max(Number left, Number right) {
  return left > right ? left : right;
}

// Halide's division: the remainder is never negative, and a divisor of 0 gives 0.
template <typename Integer>
FRIT_INLINE Integer frit_divide(Integer dividend, Integer divisor) {
  if (divisor == 0) {
    return 0;
  }
  const bool is_negative = dividend < 0;
  const Integer quotient = (dividend + is_negative) / divisor;
  return divisor < 0 ? quotient + is_negative : quotient - is_negative;
}

template <typename Integer>
FRIT_INLINE Integer frit_modulo(Integer dividend, Integer divisor) {
  return divisor == 0 ? 0 : dividend - divisor * frit_divide(dividend, divisor);
}

FRIT_INLINE u64 frit_integer_power(u64 base, u64 exponent) {
  u64 product = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    product *= exponent % 2 == 1 ? base : 1;
  }
  return product;
}

FRIT_INLINE int frit_check(bool is_valid, int fault, int *fault_word) {
  if (!is_valid) {
    *fault_word = fault;
  }
  return 0;
}

FRIT_INLINE float frit_widen_bf16(u16 bits) {
  return frit_bits<float>(static_cast<u32>(bits) << 16);
}

FRIT_INLINE float frit_widen_f16(u16 bits);

FRIT_INLINE float frit_widen_f8e5m2(u8 bits) {
  return frit_widen_f16(bits << 8);
}

FRIT_INLINE float frit_widen_f8e4m3(u8 bits) {
  const int size = bits & 0x7f;
  return frit_widen_f16((bits & 0x80) << 8 | (size == 0x7f ? 0x7e00 : size << 7)) * 256;
}

// A subnormal result is rounded by adding a number whose last place is its own.
template <int fraction_bits, int bias, u32 largest>
FRIT_INLINE u8 frit_narrow_fp8(float value) {
  constexpr int dropped = 23 - fraction_bits;
  const u32 size = frit_bits<u32>(value) & 0x7fffffff;
  const u32 normal = ((size + (size >> dropped & 1) + (1U << (dropped - 1)) - 1) >> dropped) -
                     ((127 - bias) << fraction_bits);
  const float sum = frit_bits<float>(size) + frit_bits<float>((128U + dropped - bias) << 23);
  const u32 code = size < (128U - bias) << 23 ? frit_bits<u32>(sum)
                   : size > 0x7f800000        ? 0x7f
                                              : frit_min(normal, largest);
  return static_cast<u8>(code | (frit_bits<u32>(value) >> 24 & 0x80));
}

FRIT_INLINE u8 frit_narrow_f8e5m2(float value) {
  return frit_narrow_fp8<2, 15, 0x7b>(value) + (frit_bits<u32>(value) << 1 == 0xff000000 ? 1 : 0);
}

FRIT_INLINE u8 frit_narrow_f8e4m3(float value) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return static_cast<u8>(pair);
#else
  return frit_narrow_fp8<3, 7, 0x7e>(value);
#endif
}
