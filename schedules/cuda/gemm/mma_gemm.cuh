// A matmul or a convolution on tensor cores. A block makes one tile of the result, and streams
// both operands through a ring of stages in shared memory.
//
// `Problem` is printed from the group. It has the tile's sizes, the extents, `copy_left` and
// `copy_right`, which hold the prologues, and `finish`, which is the epilogue.

template <typename Problem>
struct MmaGemm {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;

  static constexpr int depth_bytes = Problem::tile_depth * sizeof(Element);
  static constexpr int pitch = pitch_of(depth_bytes);
  static constexpr int left_bytes = Problem::tile_rows * pitch;
  static constexpr int stage_bytes = left_bytes + Problem::tile_columns * pitch;
  static constexpr int result_pitch = Problem::tile_columns + 8;
  static_assert(Problem::shared_bytes >= Problem::stages * stage_bytes);
  static_assert(Problem::shared_bytes >= Problem::tile_rows * result_pitch * sizeof(float));

  const Problem &problem;
  int first_column = 0;
  int first_row = 0;
  int batch = 0;
  int warp_row = 0;
  int warp_column = 0;
  typename Type::Sum sums[Problem::warp_rows / 16][Problem::warp_columns / 8][4] = {};

  FRIT_INLINE explicit MmaGemm(const Problem &given) : problem(given) {
    const u32 across = (problem.columns() + Problem::tile_columns - 1) / Problem::tile_columns;
    const u32 down = (problem.rows() + Problem::tile_rows - 1) / Problem::tile_rows;
    first_column = blockIdx.x % across * Problem::tile_columns;
    first_row = blockIdx.x / across % down * Problem::tile_rows;
    batch = blockIdx.x / across / down;

    constexpr int warps_across = Problem::tile_columns / Problem::warp_columns;
    warp_row = threadIdx.x / 32 / warps_across * Problem::warp_rows;
    warp_column = threadIdx.x / 32 % warps_across * Problem::warp_columns;
  }

  static FRIT_INLINE u8 *stage_of(int step) {
    return frit_shared + static_cast<u32>(step) % Problem::stages * stage_bytes;
  }

  // Rows and columns past the edge repeat the last one, and are dropped at the end.
  FRIT_INLINE void fetch(int step) const {
    constexpr int lanes = Problem::left_lanes;
    constexpr int pieces = Problem::tile_depth / lanes;
    if (step * Problem::tile_depth < problem.depth()) {
      const auto is_inside = [&](int piece) {
        return (step * pieces + piece) * lanes < problem.depth();
      };
      fill_tile<Element, Problem::threads, Problem::tile_rows, Problem::tile_depth, lanes>(
          stage_of(step), [&](Element *destination, int row, int piece) {
            if (is_inside(piece)) {
              problem.copy_left(destination, step * pieces + piece, first_row + row, batch);
            }
            return is_inside(piece);
          });
      fill_tile<Element, Problem::threads, Problem::tile_columns, Problem::tile_depth, lanes>(
          stage_of(step) + left_bytes, [&](Element *destination, int column, int piece) {
            if (is_inside(piece)) {
              problem.copy_right(destination, step * pieces + piece, first_column + column, batch);
            }
            return is_inside(piece);
          });
    }
    commit_copies();
  }

  FRIT_INLINE void accumulate() {
    constexpr int ahead = Problem::stages - 1;
#pragma unroll 1
    for (int step = -ahead; step * Problem::tile_depth < problem.depth(); ++step) {
      if (step >= 0) {
        await_copies<ahead - 1>();
      }
      fetch(step + ahead);
      if (step >= 0) {
        const u8 *stage = stage_of(step);
        with_arithmetic<Type>(problem.rows(), [&](auto type) {
          multiply_tiles<decltype(type), depth_bytes>(sums, stage + warp_row * pitch,
                                                      stage + left_bytes + warp_column * pitch);
        });
      }
    }
    await_copies<0>();
  }

  // By way of shared memory, so that each thread finishes neighbouring columns.
  FRIT_INLINE void finish() const {
    auto *tile = reinterpret_cast<float *>(frit_shared);
#pragma unroll
    for (int square = 0; square < Problem::warp_rows / 16; ++square) {
      spill_sums(sums[square], tile + (warp_row + square * 16) * result_pitch + warp_column,
                 result_pitch);
    }
    finish_tile<Problem::tile_rows, Problem::tile_columns>(problem, tile, first_row, first_column,
                                                           batch);
  }

  FRIT_INLINE void run() {
    frit_await_earlier_kernels();
    accumulate();
    finish();
  }
};
