// The softmax of a warp's 16 queries, kept in registers as blocks of their scores go by.
//
// Of each 16 by 8 sum, a lane holds two neighbouring columns of row `lane / 4`, and then the same
// of the row eight below. Four lanes share a row.

// A piece outside the mask gets the nearest one's, so that no branch keeps these loads apart.
template <typename Problem>
FRIT_INLINE auto fetch_biases(const Problem &problem, int piece, int query, int batch) {
  FritVector<float, Problem::bias_lanes> biases;
  problem.fetch_biases(biases.lane, frit_min(piece, problem.keys() / Problem::bias_lanes - 1),
                       frit_min(query, problem.rows() - 1), batch);
  return biases;
}

// Gives each of a lane's scores a number. `fetch(piece, query)` has those of `lanes` keys.
template <int lanes, int eighths, typename Fetch>
FRIT_INLINE void fetch_for_scores(float (&values)[eighths][4], int first_key, int first_query,
                                  Fetch fetch) {
  const int first_piece = (first_key + threadIdx.x % 4 * 2) / lanes;
  const int lane_query = first_query + threadIdx.x % 32 / 4;
#pragma unroll
  for (int index = 0; index < eighths * 4; index += lanes) {
    const auto piece =
        fetch(first_piece + (index / 4 * 8 + index % 2) / lanes, lane_query + index % 4 / 2 * 8);
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
      values[index / 4][index % 4 + lane] = piece.lane[lane];
    }
  }
}

// How many keys, from the first, have scores that are only scaled for a strip of queries.
template <typename Problem>
FRIT_INLINE int count_clear_keys(const Problem &problem, int first_query, int batch) {
  if constexpr (!Problem::has_clear_keys) {
    return 0;
  }
  const int clear = problem.keys() - problem.biased_keys(first_query, batch);
  return Problem::is_causal ? frit_min(clear, first_query) : clear;
}

// Whether all the keys before `end` are among so many clear ones.
template <typename Problem>
FRIT_INLINE bool are_clear(int end, int clear_keys) {
  return Problem::has_clear_keys && end <= clear_keys;
}

// What the mask adds to a lane's scores. Made before them, it waits for memory while they are made.
template <typename Problem, int eighths>
struct Biases {
  float values[eighths][4];
  bool are_zero;

  FRIT_INLINE Biases(const Problem &problem, int first_key, int first_query, int batch,
                     int clear_keys)
      : are_zero(are_clear<Problem>(first_key + eighths * 8, clear_keys)) {
    if (!are_zero) {
      fetch_for_scores<Problem::bias_lanes>(
          values, first_key, first_query,
          [&](int piece, int query) { return fetch_biases(problem, piece, query, batch); });
    }
  }

  FRIT_INLINE float of(int index) const { return values[index / 4][index % 4]; }
};

template <typename Problem>
struct RunningSoftmax {
  static constexpr float log2_e = 1.44269504F;
  static constexpr float lowest = -3.40282347e38F;

  // Never -inf, so that a masked score's weight is 0 even when all are masked. With no mask they
  // are exponents of 2, and a weight takes one multiply-add; a mask's -3.4e38 would overflow so.
  float peaks[2] = {lowest, lowest};
  float totals[2] = {};  // of this lane's columns alone
  float fades[2] = {};   // what the last block has made of the weights before it

  // A guarded softmax takes a NaN score for +inf, and has weights of 0 under such a peak.
  static FRIT_INLINE float weight_below(float peak, float value) {
    const float weight =
        frit_power_of_two(Problem::is_plain ? value - peak : (value - peak) * log2_e);
    return Problem::is_guarded ? fmaxf(weight, 0.0F) : weight;
  }

  // Turns dot products into weights. `is_edge` says that some keys may not exist or not be seen.
  template <int eighths, typename Mask>
  FRIT_INLINE void weigh(float (&scores)[eighths][4], const Mask &biases, const Problem &problem,
                         int first_key, int first_query, int batch, bool is_edge) {
    const float scale = Problem::is_plain ? Problem::scale * log2_e
                        : biases.are_zero ? Problem::scale
                                          : 1;
    const int lane_key = first_key + threadIdx.x % 4 * 2;
    const int lane_query = first_query + threadIdx.x % 32 / 4;
    if constexpr (Problem::is_plain && Problem::is_guarded) {
#pragma unroll
      for (int index = 0; index < eighths * 4; ++index) {
        float &score = scores[index / 4][index % 4];
        score = fminf(score, frit_bits<float>(0x7f800000U));
      }
    }
    if (Problem::is_plain ? is_edge : !biases.are_zero) {
#pragma unroll
      for (int index = 0; index < eighths * 4; ++index) {
        float &score = scores[index / 4][index % 4];
        const int key = lane_key + index / 4 * 8 + index % 2;
        const int query = lane_query + index % 4 / 2 * 8;
        if constexpr (Problem::is_plain) {
          const int end = Problem::is_causal ? frit_min(query + 1, problem.keys()) : problem.keys();
          score = key - lane_key < end - lane_key ? score : frit_bits<float>(0xff800000U);
        } else {
          score = problem.score(score, biases.of(index), key, query, batch);
        }
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = fmaxf(scores[0][half * 2], scores[0][half * 2 + 1]);
#pragma unroll
      for (int eighth = 1; eighth < eighths; ++eighth) {
        peak = fmaxf(peak, fmaxf(scores[eighth][half * 2], scores[eighth][half * 2 + 1]));
      }
      peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
      peak = fmaxf(fmaxf(peak, __shfl_xor_sync(~0U, peak, 2)) * scale, peaks[half]);
      fades[half] = weight_below(peak, peaks[half]);
      peaks[half] = peak;
    }
    totals[0] *= fades[0];
    totals[1] *= fades[1];
#pragma unroll
    for (int index = 0; index < eighths * 4; ++index) {
      float &score = scores[index / 4][index % 4];
      score = weight_below(peaks[index % 4 / 2], score * scale);
      totals[index % 4 / 2] += score;
    }
  }

  template <int eighths>
  static FRIT_INLINE void scale_rows(float (&sums)[eighths][4], const float (&factors)[2]) {
#pragma unroll
    for (int index = 0; index < eighths * 4; ++index) {
      sums[index / 4][index % 4] *= factors[index % 4 / 2];
    }
  }

  FRIT_INLINE float total(int half) const {
    const float pair = totals[half] + __shfl_xor_sync(~0U, totals[half], 1);
    return pair + __shfl_xor_sync(~0U, pair, 2);
  }

  template <int eighths>
  FRIT_INLINE void normalise(float (&mixed)[eighths][4], const Problem &problem) const {
    scale_rows(mixed, {problem.share(total(0)), problem.share(total(1))});
  }

  // Two sums side by side are laid out just as a 16-bit left operand is.
  template <int eighths>
  static FRIT_INLINE void narrow(u32 (&left)[4], const float (&weights)[eighths][4], int step) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const float (&sum)[4] = weights[step * 2 + part / 2];
      left[part] = Problem::Type::pair(sum[part % 2 * 2], sum[part % 2 * 2 + 1]);
    }
  }
};
