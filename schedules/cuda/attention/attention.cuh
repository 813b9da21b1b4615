// Attention with `mma.sync`. A warp keeps 16 queries' running softmax in registers while the keys
// and values stream through shared memory, so scores never reach memory.
//
// `Problem` is printed from the group. It has the tile's sizes, the extents, a `copy_` for each
// operand, `score`, which scales and masks a dot product, and `finish`, which is the epilogue.

// What one warp does with the tiles of a block, however they are shared out.
template <typename Problem>
struct AttendingWarp {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int keys = Problem::warp_keys;
  static constexpr int depth_bytes = Problem::tile_depth * sizeof(Element);
  static constexpr int pitch = pitch_of(depth_bytes);
  static constexpr int value_pitch = pitch_of(Problem::tile_width * sizeof(Element));
  static constexpr int query_bytes = Problem::tile_rows * pitch;
  static constexpr int key_bytes = Problem::tile_keys * pitch;
  static constexpr int stage_bytes = key_bytes + Problem::tile_keys * value_pitch;
  static constexpr int result_pitch = Problem::tile_width + 8;

  using Scores = float[keys / 8][4];

  const Problem &problem;
  const int first_query;
  const int batch;
  const int lane = threadIdx.x % 32;
  int clear_keys = 0;
  Softmax softmax;
  float mixed[Problem::tile_width / 8][4] = {};

  FRIT_INLINE int end_key() const {
    return Problem::is_causal ? frit_min(problem.keys(), first_query + Problem::tile_rows)
                              : problem.keys();
  }

  template <int rows>
  FRIT_INLINE void fetch_queries() const {
    constexpr int lanes = Problem::queries_lanes;
    fill_tile<Element, Problem::threads, rows, Problem::tile_depth, lanes>(
        frit_shared, [&](Element *destination, int row, int piece) {
          const bool is_inside =
              piece * lanes < problem.depth() && first_query + row < problem.rows();
          if (is_inside) {
            problem.copy_queries(destination, piece, first_query + row, batch);
          }
          return is_inside;
        });
  }

  FRIT_INLINE void fetch_keys_and_values(u8 *stage, int first_key) const {
    fill_tile<Element, Problem::threads, Problem::tile_keys, Problem::tile_depth,
              Problem::keys_lanes>(stage, [&](Element *destination, int key, int piece) {
      const bool is_inside = piece * Problem::keys_lanes < problem.depth();
      if (is_inside) {
        problem.copy_keys(destination, piece, first_key + key, batch);
      }
      return is_inside;
    });
    fill_tile<Element, Problem::threads, Problem::tile_keys, Problem::tile_width,
              Problem::values_lanes>(
        stage + key_bytes, [&](Element *destination, int key, int piece) {
          const bool is_inside =
              piece * Problem::values_lanes < problem.columns() && first_key + key < problem.keys();
          if (is_inside) {
            problem.copy_values(destination, piece, first_key + key, batch);
          }
          return is_inside;
        });
  }

  template <typename Arithmetic>
  FRIT_INLINE void mix(const Scores &weights, const u16 *values) {
    const auto *tile = reinterpret_cast<const u8 *>(values);
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
      u32 left[4];
      Softmax::narrow(left, weights, step);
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

  // Takes in the warp's keys of a stage, which start at its `key`, for its queries from `row` on.
  FRIT_INLINE void attend(const u8 *stage, int first_key, int row, int key) {
    with_arithmetic<Type>(problem.rows(), [&](auto type) {
      using Arithmetic = decltype(type);
      const Biases<Problem, keys / 8> biases(problem, first_key + key, first_query + row, batch,
                                             clear_keys);
      float scores[1][keys / 8][4] = {};
      multiply_tiles<Arithmetic, depth_bytes>(scores, frit_shared + row * pitch,
                                              stage + key * pitch);
      const int end = first_key + key + keys;
      softmax.weigh(scores[0], biases, problem, first_key + key, first_query + row, batch,
                    end > problem.keys() || (Problem::is_causal && end - 1 > first_query + row));
      Softmax::scale_rows(mixed, softmax.fades);
      mix<Arithmetic>(scores[0],
                      reinterpret_cast<const Element *>(stage + key_bytes + key * value_pitch));
    });
  }
};

// A block takes a strip of queries, 16 a warp, through all the keys, in two stages.
template <typename Problem>
struct Attention {
  using Warp = AttendingWarp<Problem>;

  static constexpr int keys = Problem::tile_keys;
  static_assert(Problem::shared_bytes >= Warp::query_bytes + 2 * Warp::stage_bytes);
  static_assert(Problem::shared_bytes >= Problem::tile_rows * Warp::result_pitch * sizeof(float));

  const Problem &problem;
  const u32 strips = (problem.rows() + Problem::tile_rows - 1) / Problem::tile_rows;
  const int warp_row = threadIdx.x / 32 * 16;
  // The last strips come first, as causal ones are the longest.
  Warp warp = {problem, static_cast<int>((strips - 1 - blockIdx.x % strips) * Problem::tile_rows),
               static_cast<int>(blockIdx.x / strips)};

  FRIT_INLINE explicit Attention(const Problem &given) : problem(given) {}

  static FRIT_INLINE u8 *stage_of(int first_key) {
    return frit_shared + Warp::query_bytes + first_key / keys % 2 * Warp::stage_bytes;
  }

  FRIT_INLINE void run() {
    frit_await_earlier_kernels();
    const int end_key = frit_min(warp.end_key(), problem.seen_keys(warp.first_query, warp.batch));
    warp.clear_keys = count_clear_keys(problem, warp.first_query, warp.batch);
    warp.template fetch_queries<Problem::tile_rows>();
#pragma unroll 1
    for (int first_key = -keys; first_key < end_key; first_key += keys) {
      if (first_key >= 0) {
        await_copies<0>();
      }
      if (first_key + keys < end_key) {
        warp.fetch_keys_and_values(stage_of(first_key + keys), first_key + keys);
      }
      commit_copies();
      if (first_key >= 0) {
        warp.attend(stage_of(first_key), first_key, warp_row, 0);
      }
    }
    await_copies<0>();

    auto *tile = reinterpret_cast<float *>(frit_shared);
    warp.softmax.normalise(warp.mixed, problem);
    spill_sums(warp.mixed, tile + warp_row * Warp::result_pitch, Warp::result_pitch);
    finish_tile<Problem::tile_rows, Problem::tile_width>(problem, tile, warp.first_query, 0,
                                                         warp.batch);
  }
};
