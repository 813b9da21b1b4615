// Attention of a few queries, as in decoding, which takes as long as its keys and values take to
// read. So the keys are shared among the warps of a block, and the blocks of a cluster, and those
// that the mask hides are not read. The shares are then merged, in order.

template <typename Problem>
struct FewQueries {
  using Warp = AttendingWarp<Problem>;
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int splits = Problem::splits;
  static constexpr int rows = Problem::most_rows;
  static constexpr int width = Problem::tile_width;
  // A share has for each query its mixed values, then their peak, then their weights' total.
  static constexpr int pitch = width + 8;
  static constexpr int share_floats = rows * pitch;
  static constexpr int share_offset = Warp::query_bytes + Warp::stage_bytes;
  static_assert(rows <= 8 && Problem::tile_keys <= Problem::threads);
  static_assert(Problem::shared_bytes >= share_offset + (warps + splits) * share_floats * 4);

  const Problem &problem;
  const int split = blockIdx.x % splits;
  Warp warp = {problem, 0, static_cast<int>(blockIdx.x / splits)};
  float *const warp_shares = reinterpret_cast<float *>(frit_shared + share_offset);
  float *const block_shares = warp_shares + warps * share_floats;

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
    const int start = split * Problem::tile_keys;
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
      float *line = warp_shares + threadIdx.x / 32 * share_floats + row * pitch;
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

  // Calls `take(row, column, mixed, peak, total)` with each two columns of the shares' merger.
  template <int count, typename Take>
  static FRIT_INLINE void merge(const float *shares, Take take) {
    for_each_piece<Problem::threads, rows, width / 2>([&](int row, int piece) {
      const float *line = shares + row * pitch;
      float peak = Softmax::lowest;
#pragma unroll
      for (int share = 0; share < count; ++share) {
        peak = fmaxf(peak, line[share * share_floats + width]);
      }
      FritVector<float, 2> mixed = {};
      float total = 0;
#pragma unroll
      for (int share = 0; share < count; ++share, line += share_floats) {
        const float fade = Softmax::weight_below(peak, line[width]);
        mixed.lane[0] += fade * line[piece * 2];
        mixed.lane[1] += fade * line[piece * 2 + 1];
        total += fade * line[width + 1];
      }
      take(row, piece * 2, mixed, peak, total);
    });
  }

  FRIT_INLINE void finish(int row, int column, const FritVector<float, 2> &mixed,
                          float total) const {
#pragma unroll
    for (int index = 0; index < 2; ++index) {
      const float value = mixed.lane[index] * problem.share(total);
      finish_piece(problem, &value, fetch_extras(problem, column + index, row, warp.batch),
                   column + index, row, warp.batch);
    }
  }

  FRIT_INLINE void run() {
    if constexpr (splits > 1) {
      synchronize_cluster();  // A block may be sent nothing until it has started.
    }
    // The next kernel's weights would queue up in front of each of this one's few loads.
    frit_await_earlier_kernels(/*lets_next_start=*/false);
    accumulate();
    frit_let_next_kernel_start();
    write_warp_share();
    __syncthreads();
    const auto finish_merged = [&](int row, int column, const auto &mixed, float, float total) {
      finish(row, column, mixed, total);
    };
    if constexpr (splits == 1) {
      merge<warps>(warp_shares, finish_merged);
    } else {
      merge<warps>(
          warp_shares, [&](int row, int column, const auto &mixed, float peak, float total) {
            const u32 line = address_in_block(0, block_shares + split * share_floats + row * pitch);
            send_pair(line + column * 4, mixed.lane[0], mixed.lane[1]);
            if (column == 0) {
              send_pair(line + width * 4, peak, total);
            }
          });
      synchronize_cluster();
      if (split == 0) {
        merge<splits>(block_shares, finish_merged);
      }
    }
  }
};
