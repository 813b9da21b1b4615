// What every printed kernel may call. It needs no header, so NVRTC compiles it with no Toolkit.

#define FRIT_INLINE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

extern __shared__ __align__(16) unsigned char frit_shared[];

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

FRIT_INLINE int frit_check_index(bool is_valid, int *fault) {
  if (!is_valid) {
    *fault = 1;
  }
  return 0;
}

FRIT_INLINE float frit_widen_bf16(u16 bits) {
  return frit_bits<float>(static_cast<u32>(bits) << 16);
}

// A host compiler, as the tests use, has to bring its own of these three.
#ifdef __CUDA_ARCH__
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

FRIT_INLINE u16 frit_narrow_bf16(float value) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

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
  if (is_aligned) {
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
