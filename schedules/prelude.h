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
