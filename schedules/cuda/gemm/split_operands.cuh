// The steps of a GEMM in float32 on sm_90a, as three products of tf32 parts.
//
// A warpgroup splits its rows of the left operand in registers. The right operand has to be in
// shared memory, so the producer's three idle warps write its low parts after its panel.

constexpr int splitting_warps = 3;

template <int panel_bytes>
FRIT_INLINE void write_low_parts(u8 *panel) {
  using Words = FritVector<u32, 4>;
  auto *pieces = reinterpret_cast<Words *>(panel);
  constexpr int count = panel_bytes / sizeof(Words);
#pragma unroll 3
  for (int index = threadIdx.x % warpgroup_threads - 32; index < count;
       index += splitting_warps * 32) {
    Words words = pieces[index];
#pragma unroll
    for (u32 &word : words.lane) {
      word = SplitTf32::low_part(word);
    }
    pieces[count + index] = words;
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
}

// A warp's 16 rows of one step of the left operand.
template <int depth>
struct SplitRows {
  u32 high[depth / 8][4];
  u32 low[depth / 8][4];

  FRIT_INLINE explicit SplitRows(u32 panel) {
    const u32 lane = threadIdx.x % 32;
    const u32 row = panel + (threadIdx.x / 32 % 4 * 16 + lane % 16) * panel_row_bytes;
#pragma unroll
    for (int k = 0; k < depth / 8; ++k) {
      load_square<SplitTf32>(high[k], row + ((k * 2 + lane / 16) ^ lane % 8) * 16);
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        low[k][part] = SplitTf32::low_part(high[k][part]);
      }
    }
  }

  // Makes `sums` the step's product. The small terms go first, so that none of them is lost.
  template <int eighths>
  FRIT_INLINE void multiply(float (&sums)[eighths][4], u32 panel) {
    using Instruction = Wgmma<eighths * 8>;
    const u64 right = panel_operand(panel);
    const u64 right_low = advanced(right, eighths * 8 * panel_row_bytes);
    pin(low);
    begin_products();
#pragma unroll
    for (int k = 0; k < depth / 8; ++k) {
      Instruction::template multiply<false>(sums, low[k], advanced(right, k * 32), k > 0);
      Instruction::template multiply<false>(sums, high[k], advanced(right_low, k * 32), true);
    }
#pragma unroll
    for (int k = 0; k < depth / 8; ++k) {
      Instruction::template multiply<false>(sums, high[k], advanced(right, k * 32), true);
    }
    commit_products();
    await_products<0>();
    pin(sums);
  }
};
