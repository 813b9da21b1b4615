// What every CUDA kernel may call, after ../prelude.h.

extern __shared__ __align__(16) unsigned char frit_shared[];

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
