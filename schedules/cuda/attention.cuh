// Attention on tensor cores. A warp keeps 16 queries' running softmax in registers while the keys
// and values stream through two stages of shared memory, so scores never reach memory.
//
// `Problem` is printed from the group. It has the tile's sizes, the extents, a `copy_` for each
// operand, `score`, which scales and masks a dot product, and `finish`, which is the epilogue.
//
// Of each 16 by 8 sum, a lane holds two neighbouring columns of row `lane / 4`, and then the same
// of the row eight below. Four lanes share a row.

template <typename Problem>
struct Attention {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;

  static constexpr int keys = Problem::tile_columns;
  static constexpr int depth_bytes = Problem::tile_depth * sizeof(Element);
  static constexpr int pitch = pitch_of(depth_bytes);
  static constexpr int value_pitch = pitch_of(Problem::tile_width * sizeof(Element));
  static constexpr int query_bytes = Problem::tile_rows * pitch;
  static constexpr int stage_bytes = keys * (pitch + value_pitch);
  static constexpr int result_pitch = Problem::tile_width + 8;
  static_assert(Problem::shared_bytes >= query_bytes + 2 * stage_bytes);
  static_assert(Problem::shared_bytes >= Problem::tile_rows * result_pitch * sizeof(float));

  using Scores = float[keys / 8][4];

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 32 * 16;
  int first_query = 0;
  int batch = 0;
  // Never -inf, so that a masked score's weight is 0 even when all are masked.
  float peaks[2] = {-3.40282347e38F, -3.40282347e38F};
  float totals[2] = {};  // of this lane's columns alone, until the end
  float mixed[Problem::tile_width / 8][4] = {};

  FRIT_INLINE explicit Attention(const Problem &given) : problem(given) {
    const u32 strips = (problem.queries() + Problem::tile_rows - 1) / Problem::tile_rows;
    first_query = blockIdx.x % strips * Problem::tile_rows;
    batch = blockIdx.x / strips;
  }

  static FRIT_INLINE u8 *stage_of(int first_key) {
    return frit_shared + query_bytes + first_key / keys % 2 * stage_bytes;
  }

  FRIT_INLINE void fetch_queries() const {
    constexpr int lanes = Problem::operand_lanes;
    fill_tile<Element, Problem::threads, Problem::tile_rows, Problem::tile_depth, lanes>(
        frit_shared, [&](Element *destination, int row, int piece) {
          const bool is_inside = piece * lanes < problem.depth();
          if (is_inside) {
            problem.copy_queries(destination, piece, first_query + row, batch);
          }
          return is_inside;
        });
  }

  FRIT_INLINE void fetch_keys_and_values(int first_key) const {
    constexpr int lanes = Problem::operand_lanes;
    fill_tile<Element, Problem::threads, keys, Problem::tile_depth, lanes>(
        stage_of(first_key), [&](Element *destination, int key, int piece) {
          const bool is_inside = piece * lanes < problem.depth();
          if (is_inside) {
            problem.copy_keys(destination, piece, first_key + key, batch);
          }
          return is_inside;
        });
    fill_tile<Element, Problem::threads, keys, Problem::tile_width, lanes>(
        stage_of(first_key) + keys * pitch, [&](Element *destination, int key, int piece) {
          const bool is_inside =
              piece * lanes < problem.width() && first_key + key < problem.keys();
          if (is_inside) {
            problem.copy_values(destination, piece, first_key + key, batch);
          }
          return is_inside;
        });
  }

  // Turns one of this lane's two rows from dot products into weights, against its peak so far.
  FRIT_INLINE void weigh(Scores &scores, int half, int first_key) {
    const int query = first_query + warp_row + half * 8 + lane / 4;
    float peak = peaks[half];
#pragma unroll
    for (int index = 0; index < keys / 4; ++index) {
      float &score = scores[index / 2][half * 2 + index % 2];
      score =
          problem.score(score, first_key + index / 2 * 8 + lane % 4 * 2 + index % 2, query, batch);
      peak = fmaxf(peak, score);
    }
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));

    const float fade = __expf(peaks[half] - peak);
    peaks[half] = peak;
    totals[half] *= fade;
#pragma unroll
    for (float (&sum)[4] : mixed) {
      sum[half * 2] *= fade;
      sum[half * 2 + 1] *= fade;
    }
#pragma unroll
    for (int index = 0; index < keys / 4; ++index) {
      float &score = scores[index / 2][half * 2 + index % 2];
      score = __expf(score - peak);
      totals[half] += score;
    }
  }

  // Two sums side by side are laid out just as a 16-bit left operand is.
  template <typename Arithmetic>
  FRIT_INLINE void mix(const Scores &weights, const u16 *values) {
    const auto *tile = reinterpret_cast<const u8 *>(values);
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
      const float (&low)[4] = weights[step * 2];
      const float (&high)[4] = weights[step * 2 + 1];
      const u32 left[4] = {Arithmetic::pair(low[0], low[1]), Arithmetic::pair(low[2], low[3]),
                           Arithmetic::pair(high[0], high[1]), Arithmetic::pair(high[2], high[3])};
#pragma unroll
      for (int column = 0; column < Problem::tile_width / 8; column += 2) {
        u32 right[4];
        asm volatile(
            "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
            : "r"(square_address(tile + step * 16 * value_pitch + column * 16, value_pitch))
            : "memory");
        Arithmetic::multiply(mixed[column], left, right[0], right[1]);
        Arithmetic::multiply(mixed[column + 1], left, right[2], right[3]);
      }
    }
  }

  // A tf32 left operand wants columns t and t + 4 where a sum has 2t and 2t + 1. The order of the
  // keys does not matter, so the values are read in the order that the weights already have.
  template <typename Arithmetic>
  FRIT_INLINE void mix(const Scores &weights, const float *values) {
    constexpr int row = value_pitch / sizeof(float);
    const auto rounded = [](float value) { return Arithmetic::rounded(frit_bits<u32>(value)); };
#pragma unroll
    for (int step = 0; step < keys / 8; ++step) {
      const float (&sum)[4] = weights[step];
      const u32 left[4] = {rounded(sum[0]), rounded(sum[2]), rounded(sum[1]), rounded(sum[3])};
      const float *first = values + (step * 8 + lane % 4 * 2) * row + lane / 4;
#pragma unroll
      for (int column = 0; column < Problem::tile_width / 8; ++column) {
        Arithmetic::multiply(mixed[column], left, rounded(first[column * 8]),
                             rounded(first[column * 8 + row]));
      }
    }
  }

  template <typename Arithmetic>
  FRIT_INLINE void attend(int first_key) {
    const u8 *stage = stage_of(first_key);
    float scores[1][keys / 8][4] = {};
    multiply_tiles<Arithmetic, depth_bytes>(scores, frit_shared + warp_row * pitch, stage);
    weigh(scores[0], 0, first_key);
    weigh(scores[0], 1, first_key);
    mix<Arithmetic>(scores[0], reinterpret_cast<const Element *>(stage + keys * pitch));
  }

  FRIT_INLINE void accumulate() {
    const int end = Problem::is_causal ? frit_min(problem.keys(), first_query + Problem::tile_rows)
                                       : problem.keys();
    fetch_queries();
#pragma unroll 1
    for (int first_key = -keys; first_key < end; first_key += keys) {
      if (first_key >= 0) {
        await_copies<0>();
      }
      if (first_key + keys < end) {
        fetch_keys_and_values(first_key + keys);
      }
      commit_copies();
      if (first_key >= 0) {
        with_arithmetic<Type>(problem.queries(),
                              [&](auto type) { attend<decltype(type)>(first_key); });
      }
    }
    await_copies<0>();
  }

  // By way of shared memory, where each row's total follows its values.
  FRIT_INLINE void finish() const {
    auto *tile = reinterpret_cast<float *>(frit_shared);
    spill_sums(mixed, tile + warp_row * result_pitch, result_pitch);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = totals[half] + __shfl_xor_sync(~0U, totals[half], 1);
      total += __shfl_xor_sync(~0U, total, 2);
      if (lane % 4 == 0) {
        tile[(warp_row + half * 8 + lane / 4) * result_pitch + Problem::tile_width] = total;
      }
    }
    __syncthreads();

    constexpr int lanes = Problem::result_lanes;
    for_each_piece<Problem::threads, Problem::tile_rows, Problem::tile_width / lanes>(
        [&](int row, int piece) {
          const float *values = tile + row * result_pitch;
          if (first_query + row < problem.queries() && piece * lanes < problem.width()) {
            problem.finish(values + piece * lanes, values[Problem::tile_width], piece,
                           first_query + row, batch);
          }
        });
  }

  FRIT_INLINE void run() {
    accumulate();
    finish();
  }
};
