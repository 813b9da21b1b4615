// Attention on sm_90a. One thread has TMA bring queries, keys and values, and each
// warpgroup keeps 64 queries' running softmax in registers. A block makes one strip after another.
//
// The softmax hides behind products: a warpgroup weighs one block of keys while the tensor cores
// mix the values of the block before, and two warpgroups take turns at starting theirs.

// A lane's biases, in the panels that TMA has brought.
template <typename Problem>
struct PanelBiases {
  static constexpr int panel_bytes = Problem::consumers * 64 * panel_row_bytes;

  const u8 *row;  // the lane's first
  bool are_zero;

  FRIT_INLINE float of(int index) const {
    const u32 byte = (index / 4 * 8 + threadIdx.x % 4 * 2) * Problem::bias_bytes;
    const u32 panel = index / 4 * 8 * Problem::bias_bytes / panel_row_bytes;
    const u8 *pair = row + panel * panel_bytes + index % 4 / 2 * 8 * panel_row_bytes +
                     (byte % panel_row_bytes ^ threadIdx.x % 32 / 4 * 16);
    if constexpr (Problem::bias_bytes == sizeof(float)) {
      return frit_load<2>(reinterpret_cast<const float *>(pair), 0, true).lane[index % 2];
    } else {
      return Problem::Type::part_of(*reinterpret_cast<const u32 *>(pair), index % 2);
    }
  }
};

template <typename Problem>
struct HopperAttention {
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int consumers = Problem::consumers;
  static constexpr int stages = Problem::stages;
  static constexpr int queries = consumers * 64;
  static constexpr int keys = Problem::tile_keys;
  static constexpr int width = Problem::tile_width;

  using Queries = Panels<queries, Problem::tile_depth>;
  using Keys = Panels<keys, Problem::tile_depth>;
  using Values = Panels<keys, width>;
  static constexpr bool brings_biases = Problem::bias_bytes > 0;
  static constexpr int block_bias_bytes = queries * keys * Problem::bias_bytes;

  static constexpr int key_offset = Problem::query_stages * Queries::bytes;
  static constexpr int value_offset = key_offset + stages * Keys::bytes;
  static constexpr int bias_offset = value_offset + stages * Values::bytes;
  static constexpr int slab_offset = bias_offset + Problem::bias_stages * block_bias_bytes;
  static constexpr int barrier_offset = slab_offset + consumers * 4 * slab_bytes;
  static_assert(Problem::shared_bytes >= barrier_offset + 4 * Ring<3>::barrier_bytes);

  struct Strip {
    int first_query;
    int batch;
    int blocks;  // of keys
    int clear_keys;
  };

  const Problem &problem;
  const u32 base = shared_address(panels);
  const Ring<stages> key_ring = {base + barrier_offset};
  const Ring<stages> value_ring = {key_ring.barriers + Ring<stages>::barrier_bytes};
  const Ring<Problem::query_stages> query_ring = {value_ring.barriers +
                                                  Ring<stages>::barrier_bytes};
  const Ring<Problem::bias_stages> bias_ring = {query_ring.barriers +
                                                Ring<Problem::query_stages>::barrier_bytes};
  const StripOrder<queries> order = {problem.rows(), problem.batches(), Problem::is_causal};

  FRIT_INLINE explicit HopperAttention(const Problem &given) : problem(given) {}

  FRIT_INLINE Strip strip_at(u32 count) const {
    const int first_query = order.first_row(count);
    const int seen = frit_min(problem.keys(), problem.seen_keys(first_query, order.batch(count)));
    const int end = Problem::is_causal ? frit_min(seen, first_query + queries) : seen;
    return {first_query, order.batch(count), (end + keys - 1) / keys,
            count_clear_keys(problem, first_query, order.batch(count))};
  }

  static FRIT_INLINE bool is_clear(const Strip &strip, int block) {
    return are_clear<Problem>((block + 1) * keys, strip.clear_keys);
  }

  FRIT_INLINE u32 biases_at(u32 bias_turn) const {
    return bias_offset + bias_ring.slot_of(bias_turn) * block_bias_bytes;
  }

  FRIT_INLINE void copy_biases(const Strip &strip, int block, u32 &bias_turn) const {
    if constexpr (brings_biases) {
      if (is_clear(strip, block)) {
        return;
      }
      constexpr int panel_keys = panel_row_bytes / Problem::bias_bytes;
      bias_ring.claim(bias_turn, block_bias_bytes);
#pragma unroll
      for (int panel = 0; panel < keys / panel_keys; ++panel) {
        copy_panel(base + biases_at(bias_turn) + panel * PanelBiases<Problem>::panel_bytes,
                   problem.biases_map, bias_ring.full(bias_turn), block * keys + panel * panel_keys,
                   strip.first_query, problem.biases_origin(strip.batch));
      }
      ++bias_turn;
    }
  }

  FRIT_INLINE auto biases_of(const Strip &strip, int block, int warp_query, u32 bias_turn) const {
    if constexpr (brings_biases) {
      if (!is_clear(strip, block)) {
        bias_ring.await(bias_turn);
      }
      const int row = warp_query - strip.first_query + threadIdx.x % 32 / 4;
      return PanelBiases<Problem>{panels + biases_at(bias_turn) + row * panel_row_bytes,
                                  is_clear(strip, block)};
    } else {
      return Biases<Problem, keys / 8>(problem, block * keys, warp_query, strip.batch,
                                       strip.clear_keys);
    }
  }

  FRIT_INLINE Queries queries_at(u32 count) const {
    return {base + query_ring.slot_of(count) * Queries::bytes};
  }

  FRIT_INLINE Keys keys_at(u32 turn) const {
    return {base + key_offset + key_ring.slot_of(turn) * Keys::bytes};
  }

  FRIT_INLINE Values values_at(u32 turn) const {
    return {base + value_offset + value_ring.slot_of(turn) * Values::bytes};
  }

  FRIT_INLINE void produce() const {
    frit_await_earlier_kernels();
    u32 turn = 0;
    u32 bias_turn = 0;
    for (u32 count = 0; order.has(count); ++count) {
      const Strip strip = strip_at(count);
      const int key_origin = problem.keys_origin(strip.batch);
      const int value_origin = problem.values_origin(strip.batch);
#pragma unroll 1
      for (int block = 0; block < strip.blocks; ++block, ++turn) {
        key_ring.claim(turn, Keys::bytes);
        keys_at(turn).copy(problem.keys_map, key_ring.full(turn), block * keys, key_origin);
        if (block == 0) {
          query_ring.claim(count, Queries::bytes);
          queries_at(count).copy(problem.queries_map, query_ring.full(count), strip.first_query,
                                 problem.queries_origin(strip.batch));
        }
        copy_biases(strip, block, bias_turn);
        value_ring.claim(turn, Values::bytes);
        values_at(turn).copy(problem.values_map, value_ring.full(turn), block * keys, value_origin);
      }
    }
  }

  FRIT_INLINE void attend(const Strip &strip, int warpgroup, u32 count, u32 &turn,
                          u32 &bias_turn) const {
    constexpr bool takes_turns = consumers == 2;
    const int group_query = strip.first_query + warpgroup * 64;
    const int warp_query = group_query + threadIdx.x / 32 % 4 * 16;
    Softmax softmax;
    float mixed[1][width / 8][4] = {};
    float scores[keys / 8][4];
    u32 weights[keys / 16][4];

    const auto start_scores = [&] {
      begin_products();
      keys_at(turn).start_dots(scores, queries_at(count), warpgroup);
      commit_products();
    };
    const auto start_mixing = [&](u32 weighed) {
      value_ring.await(weighed);
      values_at(weighed).start_mixing(mixed[0], weights);
    };
    const auto weigh = [&](int block, const auto &biases) {
      pin(scores);
      key_ring.release(turn);
      const int end = (block + 1) * keys;
      softmax.weigh(scores, biases, problem, block * keys, warp_query, strip.batch,
                    end > problem.keys() || (Problem::is_causal && end - 1 > group_query));
      // Here, the branch keeps the assembler from waiting for the mixing before the weighing.
      pin(scores);
      if (brings_biases && !biases.are_zero) {
        bias_ring.release(bias_turn++);
      }
      if (block + 1 < strip.blocks) {
        key_ring.await(turn + 1);
      }
    };
    const auto narrow = [&] {
#pragma unroll
      for (int step = 0; step < keys / 16; ++step) {
        Softmax::narrow(weights[step], scores, step);
      }
    };

    const auto first_biases = biases_of(strip, 0, warp_query, bias_turn);
    query_ring.await(count);
    key_ring.await(turn);
    start_scores();
    await_products<0>();
    weigh(0, first_biases);
    narrow();
#pragma unroll 1
    for (int block = 1; block < strip.blocks; ++block) {
      ++turn;
      if constexpr (takes_turns) {
        await_turn(warpgroup);
      }
      start_scores();
      start_mixing(turn - 1);
      if constexpr (takes_turns) {
        pass_turn(warpgroup);
      }
      const auto biases = biases_of(strip, block, warp_query, bias_turn);
      await_products<1>();
      weigh(block, biases);
      await_products<0>();
      pin(mixed[0]);
      value_ring.release(turn - 1);
      Softmax::scale_rows(mixed[0], softmax.fades);
      narrow();
    }
    query_ring.release(count);
    start_mixing(turn);
    await_products<0>();
    pin(mixed[0]);
    value_ring.release(turn++);

    softmax.normalise(mixed[0], problem);
    WarpEpilogue<Problem, 1, width>(problem, panels + slab_offset, warp_query, 0, strip.batch)
        .finish(mixed);
  }

  FRIT_INLINE void consume(int warpgroup) const {
    frit_await_earlier_kernels();
    if (consumers == 2 && warpgroup == 1) {
      pass_turn(warpgroup);
    }
    u32 turn = 0;
    u32 bias_turn = 0;
    for (u32 count = 0; order.has(count); ++count) {
      attend(strip_at(count), warpgroup, count, turn, bias_turn);
    }
    if (consumers == 2 && warpgroup == 0) {
      await_turn(warpgroup);
    }
  }

  FRIT_INLINE void run() const {
    if (threadIdx.x == consumers * warpgroup_threads) {
      prefetch_map(problem.queries_map);
      prefetch_map(problem.keys_map);
      prefetch_map(problem.values_map);
      query_ring.open(consumers * 4);
      key_ring.open(consumers * 4);
      value_ring.open(consumers * 4);
      if constexpr (brings_biases) {
        prefetch_map(problem.biases_map);
        bias_ring.open(consumers * 4);
      }
    }
    __syncthreads();
    specialise_warps<Problem>([&] { produce(); }, [&](int group) { consume(group); }, [] {});
  }
};
