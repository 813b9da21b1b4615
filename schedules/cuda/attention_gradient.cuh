// The two ops of attention's backward pass, with `mma.sync`. A block keeps a strip of rows in
// shared memory, 16 a warp, while the columns stream past in two stages. Scores stay in registers,
// and each result is summed by one warp in one order.
//
// `Problem` is printed from the group. It has the tile's sizes, a `copy_` and a `_length` for each
// matrix, `exponent` and `gain`, of which a weight is made, and `finish`. With no values, the
// result is each row's level.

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
  static constexpr bool is_level = Problem::values_length == 0;
  static constexpr bool is_gated = Problem::gate_rows_length > 0;
  static constexpr float log2_e = 1.44269504F;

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
  // Of each 16 by 8 sum, a lane holds two neighbouring columns of this row, and of the eighth
  // below.
  const int lane_row = warp_row + threadIdx.x % 32 / 4;

  float sums[(width + 7) / 8][4] = {};
  // For a level, of this lane's columns alone. A peak is never -inf, so that a masked score's
  // weight is 0 even when all are masked.
  float peaks[2] = {-3.40282347e38F, -3.40282347e38F};
  float totals[2] = {};

  FRIT_INLINE explicit AttentionGradient(const Problem &given) : problem(given) {}

  static FRIT_INLINE float exponential(float x) { return frit_power_of_two(x * log2_e); }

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

  // Sets each score to `update(score, eighth, part, key, row)`.
  template <typename Update>
  FRIT_INLINE void update_each(Scores &scores, int first_key, Update update) const {
#pragma unroll
    for (int index = 0; index < keys / 2; ++index) {
      const int eighth = index / 4;
      const int part = index % 4;
      float &score = scores[0][eighth][part];
      score = update(score, eighth, part, first_key + eighth * 8 + threadIdx.x % 4 * 2 + part % 2,
                     first_row + lane_row + part / 2 * 8);
    }
  }

  FRIT_INLINE void hide_unseen(Scores &scores, int first_key, float hidden) const {
    const int row = first_row + warp_row;
    const bool is_edge = first_key + keys > problem.keys() ||
                         (Problem::causal > 0 && first_key + keys - 1 > row) ||
                         (Problem::causal < 0 && first_key < row + 15);
    if (is_edge) {
      update_each(scores, first_key, [&](float score, int, int, int key, int own_row) {
        return key < problem.keys() && (own_row - key) * Problem::causal >= 0 ? score : hidden;
      });
    }
  }

  FRIT_INLINE void raise_peak(int half, float peak) {
    totals[half] *= exponential(peaks[half] - peak);
    peaks[half] = peak;
  }

  FRIT_INLINE void add_to_totals(const Scores &scores) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = peaks[half];
#pragma unroll
      for (int index = 0; index < keys / 4; ++index) {
        peak = fmaxf(peak, scores[0][index / 2][half * 2 + index % 2]);
      }
      raise_peak(half, peak);
#pragma unroll
      for (int index = 0; index < keys / 4; ++index) {
        totals[half] += exponential(scores[0][index / 2][half * 2 + index % 2] - peak);
      }
    }
  }

  // Two sums side by side are laid out just as a left operand is.
  FRIT_INLINE void add_to_sums(const Scores &weights, const u8 *values) {
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
      const float (&low)[4] = weights[0][step * 2];
      const float (&high)[4] = weights[0][step * 2 + 1];
      const u32 left[4] = {Type::pair(low[0], low[1]), Type::pair(low[2], low[3]),
                           Type::pair(high[0], high[1]), Type::pair(high[2], high[3])};
#pragma unroll
      for (int column = 0; column < width / 8; column += 2) {
        u32 right[4];
        load_turned_square(right, values + step * 16 * Values::pitch + column * 16, Values::pitch);
        Type::multiply(sums[column], left, right[0], right[1]);
        Type::multiply(sums[column + 1], left, right[2], right[3]);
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
    update_each(scores, first_key, [&](float dot, int eighth, int part, int key, int row) {
      const float exponent = problem.exponent(dot, key, row, batch);
      if constexpr (is_level) {
        return exponent;
      } else {
        return exponential(exponent) * problem.gain(gates[0][eighth][part], key, row, batch);
      }
    });
    if constexpr (is_level) {
      hide_unseen(scores, first_key, frit_bits<float>(0xff800000U));
      add_to_totals(scores);
    } else {
      hide_unseen(scores, first_key, 0);
      add_to_sums(scores, stage + Columns::bytes + GateColumns::bytes);
    }
  }

  // Four lanes share a row.
  FRIT_INLINE void spill_levels(float *tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float pair = fmaxf(peaks[half], __shfl_xor_sync(~0U, peaks[half], 1));
      raise_peak(half, fmaxf(pair, __shfl_xor_sync(~0U, pair, 2)));
      float total = totals[half] + __shfl_xor_sync(~0U, totals[half], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (threadIdx.x % 4 == 0) {
        tile[(lane_row + half * 8) * (width + 8)] = peaks[half] + logf(total);
      }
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

    auto *tile = reinterpret_cast<float *>(frit_shared);
    if constexpr (is_level) {
      spill_levels(tile);
    } else {
      spill_sums(sums, tile + warp_row * (width + 8), width + 8);
    }
    finish_tile<rows, width>(problem, tile, first_row, 0, batch);
  }
};
