// The two ops of attention's backward pass on sm_90a. One thread has TMA bring a strip
// of 128 rows, and then each block of keys that causality and the mask let it see. Two warpgroups
// take 64 rows each, and one weighs its scores while the tensor cores serve the other.

template <typename Problem>
struct HopperAttentionGradient {
  using Block = ScoreBlock<Problem>;

  static constexpr int rows = 128;  // and the side of a square of the mask's summary
  static constexpr int keys = Problem::tile_keys;
  static constexpr int width = Problem::tile_width;
  static constexpr int stages = Problem::stages;
  static constexpr int warps = 8;
  static constexpr int hidden_square = 0;
  static constexpr int clear_square = 1;

  using Rows = Panels<rows, Problem::rows_length>;
  using GateRows = Panels<rows, Problem::gate_rows_length>;
  using Columns = Panels<keys, Problem::rows_length>;
  using GateColumns = Panels<keys, Problem::gate_rows_length>;
  using Values = Panels<keys, Problem::values_length>;

  // The gradients of queries and keys mix the very rows that their scores are made of.
  static constexpr bool copies_values = !Block::is_level && !Problem::values_are_columns;
  static constexpr int value_offset = copies_values ? Columns::bytes + GateColumns::bytes : 0;
  static constexpr int strip_bytes = Rows::bytes + GateRows::bytes;
  static constexpr int stage_bytes =
      Columns::bytes + GateColumns::bytes + copies_values * Values::bytes;
  static constexpr int stage_offset = Problem::strip_stages * strip_bytes;
  static constexpr int slab_offset = stage_offset + stages * stage_bytes;
  static constexpr int barrier_offset = slab_offset + warps * slab_bytes;
  static_assert(stages >= 2);
  static_assert(Problem::shared_bytes >= barrier_offset + 2 * Ring<stages>::barrier_bytes);

  const Problem &problem;
  const u32 base = shared_address(panels);
  const Ring<stages> ring = {base + barrier_offset};
  const Ring<Problem::strip_stages> strip_ring = {ring.barriers + Ring<stages>::barrier_bytes};
  const StripOrder<rows> order = {problem.rows(), problem.batches(), Problem::is_uneven};

  FRIT_INLINE explicit HopperAttentionGradient(const Problem &given) : problem(given) {}

  FRIT_INLINE u32 strip_at(u32 count) const {
    return base + strip_ring.slot_of(count) * strip_bytes;
  }

  FRIT_INLINE u32 stage_at(u32 turn) const {
    return base + stage_offset + ring.slot_of(turn) * stage_bytes;
  }

  // Calls `visit(first_key, is_clear)` for each block of keys that a strip may see.
  template <typename Visit>
  FRIT_INLINE void for_each_block(int first_row, int batch, Visit visit) const {
    const int end =
        Problem::causal > 0 ? frit_min(problem.keys(), first_row + rows) : problem.keys();
#pragma unroll 1
    for (int key = Problem::causal < 0 ? first_row : 0; key < end; key += keys) {
      const int square = problem.mask_square(u32(key) / rows, u32(first_row) / rows, batch);
      if (square != hidden_square) {
        visit(key, square == clear_square);
      }
    }
  }

  FRIT_INLINE void produce() const {
    frit_await_earlier_kernels();
    u32 turn = 0;
    for (u32 count = 0; order.has(count); ++count) {
      const int row = order.first_row(count);
      const int batch = order.batch(count);
      strip_ring.claim(count, strip_bytes);
      Rows{strip_at(count)}.copy(problem.rows_map, strip_ring.full(count), row,
                                 problem.rows_origin(batch));
      if constexpr (Block::is_gated) {
        GateRows{strip_at(count) + Rows::bytes}.copy(problem.gate_rows_map, strip_ring.full(count),
                                                     row, problem.gate_rows_origin(batch));
      }
      for_each_block(row, batch, [&](int key, bool) {
        const u32 stage = stage_at(turn);
        const u32 full = ring.full(turn);
        ring.claim(turn++, stage_bytes);
        Columns{stage}.copy(problem.columns_map, full, key, problem.columns_origin(batch));
        if constexpr (Block::is_gated) {
          GateColumns{stage + Columns::bytes}.copy(problem.gate_columns_map, full, key,
                                                   problem.gate_columns_origin(batch));
        }
        if constexpr (copies_values) {
          Values{stage + value_offset}.copy(problem.values_map, full, key,
                                            problem.values_origin(batch));
        }
      });
    }
  }

  // A block's values are still being mixed when the next block's products start.
  FRIT_INLINE void make_strip(int warpgroup, u32 count, u32 &turn) const {
    const int first_row = order.first_row(count);
    const int batch = order.batch(count);
    const int warp_row = first_row + warpgroup * 64 + threadIdx.x / 32 % 4 * 16;
    const u32 first_turn = turn;
    float sums[1][width / 8][4] = {};
    RunningLevels levels;
    const auto await_all_products = [&] {
      await_products<0>();
      if (turn != first_turn) {
        ring.release(turn - 1);
      }
    };

    strip_ring.await(count);
    for_each_block(first_row, batch, [&](int key, bool is_clear) {
      const u32 stage = stage_at(turn);
      typename Block::Scores scores;
      typename Block::Scores gates;
      ring.await(turn);
      begin_products();
      Columns{stage}.start_dots(scores, Rows{strip_at(count)}, warpgroup);
      if constexpr (Block::is_gated) {
        GateColumns{stage + Columns::bytes}.start_dots(
            gates, GateRows{strip_at(count) + Rows::bytes}, warpgroup);
      }
      commit_products();
      const Block block(problem, key, warp_row, batch);
      await_all_products();
      pin(scores);
      if constexpr (Block::is_gated) {
        pin(gates);
      }
      block.score(scores, is_clear);
      if constexpr (Block::is_level) {
        levels.add(scores);
      } else {
        u32 weights[keys / 16][4];
        block.weigh(weights, scores, gates);
        Values{stage + value_offset}.start_mixing(sums[0], weights);
      }
      ++turn;
    });
    await_all_products();
    strip_ring.release(count);

    if constexpr (Block::is_level) {
      levels.finish(problem, warp_row, batch);
    } else {
      pin(sums[0]);
      WarpEpilogue<Problem, 1, width>(problem, panels + slab_offset, warp_row, 0, batch)
          .finish(sums);
    }
  }

  FRIT_INLINE void consume(int warpgroup) const {
    frit_await_earlier_kernels();
    u32 turn = 0;
    for (u32 count = 0; order.has(count); ++count) {
      make_strip(warpgroup, count, turn);
    }
  }

  FRIT_INLINE void run() const {
    if (threadIdx.x == warps * 32) {
      strip_ring.open(warps);
      ring.open(warps);
    }
    __syncthreads();
    specialise_warps<Problem>([&] { produce(); }, [&](int group) { consume(group); }, [] {});
  }
};
