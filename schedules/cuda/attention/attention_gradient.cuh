// The two ops of attention's backward pass, with `mma.sync`. A block keeps a strip of rows in
// shared memory, 16 a warp, while the columns stream past in two stages. Scores stay in registers,
// and each result is summed by one warp in one order.

// 16 rows by 16 columns as two right operands whose depth runs down the rows: [0] and [1] for the
// first eight columns, and [2] and [3] for the rest.
FRIT_INLINE void load_turned_square(u32 (&square)[4], const u8 *corner, int pitch) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(square[0]), "=r"(square[1]), "=r"(square[2]), "=r"(square[3])
               : "r"(square_address(corner, pitch))
               : "memory");
}

// A tile of shared memory, whose rows have `length` elements and then zeros up to whole steps.
template <int rows, int length>
struct SharedMatrix {
  static constexpr int columns = (length + 15) / 16 * 16;
  static constexpr int pitch = pitch_of(columns * 2);
  static constexpr int bytes = length == 0 ? 0 : rows * pitch;

  template <int threads, int lanes, typename Copy>
  static FRIT_INLINE void fetch(u8 *tile, Copy copy) {
    fill_tile<u16, threads, rows, columns, lanes>(tile, [&](u16 *destination, int row, int piece) {
      if (piece * lanes < length) {
        copy(destination, piece, row);
      }
      return piece * lanes < length;
    });
  }
};

template <typename Problem>
struct AttentionGradient {
  using Type = typename Problem::Type;

  static constexpr int rows = Problem::tile_rows;
  static constexpr int keys = Problem::tile_keys;
  static constexpr bool is_level = ScoreBlock<Problem>::is_level;
  static constexpr bool is_gated = ScoreBlock<Problem>::is_gated;

  using Rows = SharedMatrix<rows, Problem::rows_length>;
  using GateRows = SharedMatrix<rows, Problem::gate_rows_length>;
  using Columns = SharedMatrix<keys, Problem::rows_length>;
  using GateColumns = SharedMatrix<keys, Problem::gate_rows_length>;
  using Values = SharedMatrix<keys, Problem::values_length>;
  using Scores = float[1][keys / 8][4];

  static constexpr int strip_bytes = Rows::bytes + GateRows::bytes;
  static constexpr int stage_bytes = Columns::bytes + GateColumns::bytes + Values::bytes;
  static constexpr int width = is_level ? 1 : Values::columns;
  static_assert(Problem::shared_bytes >= strip_bytes + 2 * stage_bytes);
  static_assert(Problem::shared_bytes >= rows * (width + 8) * sizeof(float));

  const Problem &problem;
  const int strips = (problem.rows() + rows - 1) / rows;
  const int turn = blockIdx.x % strips;
  const int batch = blockIdx.x / strips;
  // The strips that see the most come first.
  const int first_row = (Problem::causal > 0 ? strips - 1 - turn : turn) * rows;
  const int warp_row = threadIdx.x / 32 * 16;

  float sums[(width + 7) / 8][4] = {};
  RunningLevels levels;

  FRIT_INLINE explicit AttentionGradient(const Problem &given) : problem(given) {}

  static FRIT_INLINE u8 *stage_of(int first_key) {
    return frit_shared + strip_bytes + first_key / keys % 2 * stage_bytes;
  }

// Fetches the rows of a matrix from `first` on.
#define FRIT_FETCH(Matrix, role, tile, first)                          \
  Matrix::template fetch<Problem::threads, Problem::role##_lanes>(     \
      tile, [&](u16 *destination, int piece, int row) {                \
        problem.copy_##role(destination, piece, (first) + row, batch); \
      })

  FRIT_INLINE void fetch_strip() const {
    FRIT_FETCH(Rows, rows, frit_shared, first_row);
    if constexpr (is_gated) {
      FRIT_FETCH(GateRows, gate_rows, frit_shared + Rows::bytes, first_row);
    }
  }

  FRIT_INLINE void fetch_stage(int first_key) const {
    u8 *stage = stage_of(first_key);
    FRIT_FETCH(Columns, columns, stage, first_key);
    if constexpr (is_gated) {
      FRIT_FETCH(GateColumns, gate_columns, stage + Columns::bytes, first_key);
    }
    if constexpr (!is_level) {
      FRIT_FETCH(Values, values, stage + Columns::bytes + GateColumns::bytes, first_key);
    }
  }

  FRIT_INLINE void add_to_sums(const u32 (&weights)[keys / 16][4], const u8 *values) {
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
#pragma unroll
      for (int column = 0; column < width / 8; column += 2) {
        u32 right[4];
        load_turned_square(right, values + step * 16 * Values::pitch + column * 16, Values::pitch);
        Type::multiply(sums[column], weights[step], right[0], right[1]);
        Type::multiply(sums[column + 1], weights[step], right[2], right[3]);
      }
    }
  }

  FRIT_INLINE void take_in(int first_key) {
    const u8 *stage = stage_of(first_key);
    Scores scores = {};
    Scores gates = {};
    multiply_tiles<Type, Rows::columns * 2>(scores, frit_shared + warp_row * Rows::pitch, stage);
    if constexpr (is_gated) {
      multiply_tiles<Type, GateRows::columns * 2>(
          gates, frit_shared + Rows::bytes + warp_row * GateRows::pitch, stage + Columns::bytes);
    }
    const ScoreBlock<Problem> block(problem, first_key, first_row + warp_row, batch);
    block.score(scores[0], false);
    if constexpr (is_level) {
      levels.add(scores[0]);
    } else {
      u32 weights[keys / 16][4];
      block.weigh(weights, scores[0], gates[0]);
      add_to_sums(weights, stage + Columns::bytes + GateColumns::bytes);
    }
  }

  FRIT_INLINE void run() {
    const int start = Problem::causal < 0 ? first_row : 0;
    const int end =
        Problem::causal > 0 ? frit_min(problem.keys(), first_row + rows) : problem.keys();
    frit_await_earlier_kernels();
    fetch_strip();
#pragma unroll 1
    for (int first_key = start - keys; first_key < end; first_key += keys) {
      if (first_key >= start) {
        await_copies<0>();
      }
      if (first_key + keys < end) {
        fetch_stage(first_key + keys);
      }
      commit_copies();
      if (first_key >= start) {
        take_in(first_key);
      }
    }
    commit_copies();
    await_copies<0>();

    if constexpr (is_level) {
      levels.finish(problem, first_row + warp_row, batch);
    } else {
      auto *tile = reinterpret_cast<float *>(frit_shared);
      spill_sums(sums, tile + warp_row * (width + 8), width + 8);
      finish_tile<rows, width>(problem, tile, first_row, 0, batch);
    }
  }
};
