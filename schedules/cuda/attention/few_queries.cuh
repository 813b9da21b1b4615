// Attention of up to eight queries with `mma.sync`. Each warp takes a part of each block of keys,
// and a block that the mask hides is not read.

template <typename Problem>
struct FewQueries {
  using Warp = AttendingWarp<Problem>;
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int splits = Problem::splits;
  static constexpr int rows = Problem::most_rows;
  static constexpr int width = Problem::tile_width;
  static constexpr int share_offset = Warp::query_bytes + Warp::stage_bytes;
  static_assert(rows <= 8 && Problem::tile_keys <= Problem::threads);
  static_assert(Problem::shared_bytes >= share_offset + SplitKv<Problem>::bytes);

  const Problem &problem;
  const SplitKv<Problem> shares = {problem, frit_shared + share_offset};
  Warp warp = {problem, 0, shares.batch};

  FRIT_INLINE explicit FewQueries(const Problem &given) : problem(given) {}

  // It is also the barrier that frees the stage.
  FRIT_INLINE bool is_any_key_seen(int first_key) const {
    bool is_seen = Problem::is_plain;
    if constexpr (!Problem::is_plain) {
      for (int query = 0; query < problem.rows(); ++query) {
        constexpr int lanes = Problem::bias_lanes;
        const int piece = first_key / lanes + threadIdx.x % (Problem::tile_keys / lanes);
        for (const float bias : fetch_biases(problem, piece, query, warp.batch).lane) {
          is_seen |= !(bias < Softmax::lowest);
        }
      }
    }
    return __syncthreads_or(is_seen);
  }

  FRIT_INLINE void accumulate() {
    u8 *stage = frit_shared + Warp::query_bytes;
    const int start = shares.split * Problem::tile_keys;
#pragma unroll 1
    for (int key = start; key < warp.end_key(); key += splits * Problem::tile_keys) {
      const bool is_seen = is_any_key_seen(key);
      if (is_seen) {
        warp.fetch_keys_and_values(stage, key);
      }
      if (key == start) {
        // The tile's other rows hold anything, and their results are never read.
        warp.template fetch_queries<rows>();
      }
      commit_copies();
      if (key + splits * Problem::tile_keys >= warp.end_key()) {
        frit_let_next_kernel_start();
      }
      await_copies<0>();
      if (is_seen) {
        warp.attend(stage, key, 0, threadIdx.x / 32 * Problem::warp_keys);
      }
    }
  }

  FRIT_INLINE void write_warp_share() const {
    const float total = warp.softmax.total(0);
    if (const int row = warp.lane / 4; row < rows) {
      float *line = shares.line_of(row);
#pragma unroll
      for (int eighth = 0; eighth < width / 8; ++eighth) {
        frit_store<2>(line, eighth * 8 + warp.lane % 4 * 2, true,
                      {{warp.mixed[eighth][0], warp.mixed[eighth][1]}});
      }
      if (warp.lane % 4 == 0) {
        frit_store<2>(line, width, true, {{warp.softmax.peaks[0], total}});
      }
    }
  }

  FRIT_INLINE void run() {
    // The next kernel's weights would queue up in front of each of this one's few loads.
    frit_await_earlier_kernels(/*lets_next_start=*/false);
    accumulate();
    frit_let_next_kernel_start();
    write_warp_share();
    shares.finish_all();
  }
};
