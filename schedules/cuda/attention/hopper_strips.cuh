// What the attention templates for sm_90a share. A block makes one strip of rows after another,
// and each strip meets one block of keys at a time.

// The strips that a block makes, by how many it has made before. Where their work is uneven they go
// in pairs of a long and a short one, so that all blocks have about the same.
template <int rows>
struct StripOrder {
  u32 down;
  u32 strips;
  u32 span;

  FRIT_INLINE StripOrder(int all_rows, int batches, bool is_uneven)
      : down((all_rows + rows - 1) / rows),
        strips(down * batches),
        span(is_uneven && down > 1 && strips > gridDim.x ? 2 : 1) {}

  FRIT_INLINE u32 index_of(u32 count) const {
    return (count / span * gridDim.x + blockIdx.x) * span + count % span;
  }

  FRIT_INLINE bool has(u32 count) const { return index_of(count) < strips; }
  FRIT_INLINE int batch(u32 count) const { return index_of(count) / down; }

  FRIT_INLINE int first_row(u32 count) const {
    const u32 place = index_of(count) % down;
    return (place % 2 == 0 ? down - 1 - place / 2 : place / 2) * rows;
  }
};

// Some rows of a matrix in shared memory, as panels side by side.
template <int rows, int length>
struct Panels {
  static constexpr int panel_bytes = rows * panel_row_bytes;
  static constexpr int bytes = (length + 63) / 64 * panel_bytes;

  u32 address;

  FRIT_INLINE void copy(const TensorMap &map, u32 full, int row, int origin) const {
#pragma unroll
    for (int element = 0; element < length; element += 64) {
      copy_panel(address + element / 64 * panel_bytes, map, full, element, row, origin);
    }
  }

  // Starts making `dots` the dot products of these rows with a warpgroup's 64 of `strip`.
  template <typename Strip>
  FRIT_INLINE void start_dots(float (&dots)[rows / 8][4], const Strip &strip, int warpgroup) const {
    const u64 left = panel_operand(strip.address + warpgroup * 64 * panel_row_bytes);
    const u64 right = panel_operand(address);
#pragma unroll
    for (int d = 0; d < length; d += 16) {
      Wgmma<rows>::template multiply<false>(
          dots, advanced(left, d / 64 * Strip::panel_bytes + d % 64 * 2),
          advanced(right, d / 64 * panel_bytes + d % 64 * 2), d > 0);
    }
  }

  // Starts adding these rows, each times its weight, to `sums`.
  template <int eighths>
  FRIT_INLINE void start_mixing(float (&sums)[eighths][4],
                                const u32 (&weights)[rows / 16][4]) const {
    const u64 right = panel_operand(address, panel_bytes);
    pin(sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < rows / 16; ++step) {
      Wgmma<eighths * 8>::template multiply<true>(
          sums, weights[step], advanced(right, step * 16 * panel_row_bytes), true);
    }
    commit_products();
  }
};
