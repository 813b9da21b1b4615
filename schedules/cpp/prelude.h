// What kernels call on a CPU. The runtime defines these three.
extern "C" {
int frit_thread_count(void *team, int tasks);
void *frit_take_scratch(void *team, int thread, size_t bytes);
void frit_give_back_scratch(void *team, int thread, const void *data);
}

// One of a thread's temporary buffers, or null if memory has run out.
template <typename Element>
FRIT_INLINE Element *frit_take(void *team, int thread, i64 count, int &status) {
  void *data = frit_take_scratch(team, thread, count * sizeof(Element));
  status |= data == nullptr ? 1 : 0;
  return static_cast<Element *>(data);
}

// The conversions work on bits, since not every compiler has 16-bit floats, or vectorises them.
FRIT_INLINE float frit_widen_f16(u16 bits) {
  const u32 size = bits & 0x7fffU;
  const u32 subnormal = frit_bits<u32>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
  const u32 normal = (size << 13) + ((size >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
  return frit_bits<float>((size < 0x400 ? subnormal : normal) | ((bits & 0x8000U) << 16));
}

FRIT_INLINE u16 frit_narrow_f16(float value) {
  const u32 bits = frit_bits<u32>(value);
  const u32 size = bits & 0x7fffffff;
  // The floats from a half on are as far apart as the subnormals, so the addition rounds to one.
  const u32 subnormal = frit_bits<u32>(frit_bits<float>(size) + 0.5F) - frit_bits<u32>(0.5F);
  const u32 normal = (size - ((127U - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  const u32 finite = size < 0x38800000 ? subnormal : frit_min<u32>(normal, 0x7c00);
  return static_cast<u16>((size > 0x7f800000 ? 0x7e00 : finite) | ((bits >> 16) & 0x8000));
}

FRIT_INLINE u16 frit_narrow_bf16(float value) {
  const u32 bits = frit_bits<u32>(value);
  return static_cast<u16>(value != value ? 0x7fc0 : (bits + ((bits >> 16) & 1) + 0x7fff) >> 16);
}
