// What both templates of attention's backward pass make of a warp's scores, which are laid out as
// in softmax.cuh.
//
// `Problem` is printed from the group. It has the tile's sizes, a `_length` for each matrix, a
// `fetch_` for each operand of the scores' shape, and `finish`. With no values, the result is each
// row's level.

FRIT_INLINE float exponential(float x) {
  return frit_power_of_two(x * 1.44269504F);
}

// The log of the sum of the exponentials of each of a lane's two rows.
struct RunningLevels {
  // Of this lane's columns alone. A peak is never -inf, so that a masked score's weight is 0 even
  // when all are masked.
  float peaks[2] = {-3.40282347e38F, -3.40282347e38F};
  float totals[2] = {};

  FRIT_INLINE void raise_peak(int half, float peak) {
    totals[half] *= exponential(peaks[half] - peak);
    peaks[half] = peak;
  }

  template <int eighths>
  FRIT_INLINE void add(const float (&scores)[eighths][4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = peaks[half];
#pragma unroll
      for (const float (&four)[4] : scores) {
        peak = fmaxf(peak, fmaxf(four[half * 2], four[half * 2 + 1]));
      }
      raise_peak(half, peak);
#pragma unroll
      for (const float (&four)[4] : scores) {
        totals[half] += exponential(four[half * 2] - peak) + exponential(four[half * 2 + 1] - peak);
      }
    }
  }

  // Four lanes share a row.
  template <typename Problem>
  FRIT_INLINE void finish(const Problem &problem, int first_row, int batch) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float pair = fmaxf(peaks[half], __shfl_xor_sync(~0U, peaks[half], 1));
      raise_peak(half, fmaxf(pair, __shfl_xor_sync(~0U, pair, 2)));
      float total = totals[half] + __shfl_xor_sync(~0U, totals[half], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      const float level = peaks[half] + logf(total);
      const int row = first_row + half * 8 + threadIdx.x % 32 / 4;
      finish_piece(problem, &level, fetch_extras(problem, 0, row, batch), threadIdx.x % 4, row,
                   batch);
    }
  }
};

// A warp's 16 rows by one block of keys. Made before the products end, it waits for memory while
// they run. The compiler keeps one register for a number that a row or a column shares.
template <typename Problem>
struct ScoreBlock {
  static constexpr int keys = Problem::tile_keys;
  static constexpr int lanes = Problem::score_lanes;
  static constexpr bool is_level = Problem::values_length == 0;
  static constexpr bool is_gated = Problem::gate_rows_length > 0;

  using Scores = float[keys / 8][4];

  const Problem &problem;
  int first_key;
  int first_row;
  int batch;
  Scores levels = {};
  Scores factors;
  Scores offsets;

  FRIT_INLINE ScoreBlock(const Problem &given, int key, int row, int given_batch)
      : problem(given), first_key(key), first_row(row), batch(given_batch) {
    if constexpr (!is_level) {
      fetch<&Problem::fetch_levels>(levels);
      fetch<&Problem::fetch_factors>(factors);
    }
    if constexpr (is_gated) {
      fetch<&Problem::fetch_offsets>(offsets);
    }
  }

  // A place outside the scores gets the nearest one's, so that no branch keeps these loads apart.
  template <auto method>
  FRIT_INLINE void fetch(Scores &values) const {
    const int last_piece = problem.keys() % keys == 0 ? 0x7fffffff : problem.keys() / lanes - 1;
    fetch_for_scores<lanes>(values, first_key, first_row, [&](int piece, int row) {
      FritVector<float, lanes> part;
      (problem.*method)(part.lane, frit_min(piece, last_piece), frit_min(row, problem.rows() - 1),
                        batch);
      return part;
    });
  }

  // Calls `visit(eighth, part)` for each of the lane's scores.
  template <typename Visit>
  static FRIT_INLINE void for_each(Visit visit) {
#pragma unroll
    for (int index = 0; index < keys / 2; ++index) {
      visit(index / 4, index % 4);
    }
  }

  // Turns dot products into scores, less their levels. `is_clear` says that the mask is 0 here.
  FRIT_INLINE void score(Scores &dots, bool is_clear) const {
    for_each([&](int eighth, int part) {
      dots[eighth][part] = fmaf(dots[eighth][part], Problem::scale, -levels[eighth][part]);
    });
    if (!is_clear) {
      Scores masks;
      fetch<&Problem::fetch_masks>(masks);
      for_each([&](int eighth, int part) { dots[eighth][part] += masks[eighth][part]; });
    }
    const bool is_edge = first_key + keys > problem.keys() ||
                         (Problem::causal > 0 && first_key + keys - 1 > first_row) ||
                         (Problem::causal < 0 && first_key < first_row + 15);
    if (is_edge) {
      for_each([&](int eighth, int part) {
        const int key = first_key + eighth * 8 + threadIdx.x % 4 * 2 + part % 2;
        const int row = first_row + threadIdx.x % 32 / 4 + part / 2 * 8;
        const bool is_seen = key < problem.keys() && (row - key) * Problem::causal >= 0;
        dots[eighth][part] = is_seen ? dots[eighth][part] : frit_bits<float>(0xff800000U);
      });
    }
  }

  // The weights, as left operands.
  FRIT_INLINE void weigh(u32 (&weights)[keys / 16][4], Scores &scores, const Scores &gates) const {
    for_each([&](int eighth, int part) {
      const float factor = factors[eighth][part];
      const float gain =
          is_gated ? fmaf(factor, gates[eighth][part], -offsets[eighth][part]) : factor;
      scores[eighth][part] = exponential(scores[eighth][part]) * gain;
    });
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
      RunningSoftmax<Problem>::narrow(weights[step], scores, step);
    }
  }
};
