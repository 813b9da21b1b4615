// Attention on sm_90a. One thread has the copy engine bring queries, keys and values, and each
// warpgroup keeps 64 queries' running softmax in registers. A block makes one strip after another.
//
// The softmax hides behind products: a warpgroup weighs one block of keys while the tensor cores
// mix the values of the block before, and two warpgroups take turns at starting theirs.

template <typename Problem>
struct HopperAttention {
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int consumers = Problem::consumers;
  static constexpr int stages = Problem::stages;
  static constexpr int queries = consumers * 64;
  static constexpr int keys = Problem::tile_keys;
  static constexpr int width = Problem::tile_width;
  static constexpr int depth_panels = (Problem::tile_depth + 63) / 64;
  static constexpr int width_panels = (width + 63) / 64;
  static constexpr int query_panel_bytes = queries * panel_row_bytes;
  static constexpr int key_panel_bytes = keys * panel_row_bytes;
  static constexpr int key_offset = Problem::query_stages * depth_panels * query_panel_bytes;
  static constexpr int value_offset = key_offset + stages * depth_panels * key_panel_bytes;
  static constexpr int slab_offset = value_offset + stages * width_panels * key_panel_bytes;
  static constexpr int barrier_offset = slab_offset + consumers * 4 * slab_bytes;
  static_assert(Problem::shared_bytes >= barrier_offset + 3 * Ring<stages>::barrier_bytes);

  struct Strip {
    int first_query;
    int batch;
    int blocks;  // of keys
  };

  const Problem &problem;
  const u32 base = shared_address(panels);
  const Ring<stages> key_ring = {base + barrier_offset};
  const Ring<stages> value_ring = {key_ring.barriers + Ring<stages>::barrier_bytes};
  const Ring<Problem::query_stages> query_ring = {value_ring.barriers +
                                                  Ring<stages>::barrier_bytes};
  const u32 down = (problem.rows() + queries - 1) / queries;
  const u32 strips = down * problem.batches();
  // Causal strips go in pairs of a long and a short one, so that all blocks have equal work.
  const u32 span = Problem::is_causal && strips > gridDim.x ? 2 : 1;

  FRIT_INLINE explicit HopperAttention(const Problem &given) : problem(given) {}

  FRIT_INLINE u32 index_of(u32 count) const {
    return (count / span * gridDim.x + blockIdx.x) * span + count % span;
  }

  FRIT_INLINE Strip strip_at(u32 index) const {
    const u32 place = index % down;
    const int first_query = (place % 2 == 0 ? down - 1 - place / 2 : place / 2) * queries;
    const int seen = frit_min(problem.keys(), problem.seen_keys());
    const int end = Problem::is_causal ? frit_min(seen, first_query + queries) : seen;
    return {first_query, static_cast<int>(index / down), (end + keys - 1) / keys};
  }

  // Fills a ring's next slot, which is `count` panels side by side.
  template <int count, int panel_bytes, typename AnyRing>
  FRIT_INLINE void copy(const AnyRing &ring, u32 turn, int offset, const TensorMap &map, int row,
                        int origin) const {
    ring.claim(turn, count * panel_bytes);
#pragma unroll
    for (int panel = 0; panel < count; ++panel) {
      copy_panel(base + offset + (ring.slot_of(turn) * count + panel) * panel_bytes, map,
                 ring.full(turn), panel * 64, row, origin);
    }
  }

  FRIT_INLINE void produce() const {
    frit_await_earlier_kernels();
    u32 turn = 0;
    for (u32 count = 0; index_of(count) < strips; ++count) {
      const Strip strip = strip_at(index_of(count));
      const int key_origin = problem.keys_origin(strip.batch);
      const int value_origin = problem.values_origin(strip.batch);
#pragma unroll 1
      for (int block = 0; block < strip.blocks; ++block, ++turn) {
        copy<depth_panels, key_panel_bytes>(key_ring, turn, key_offset, problem.keys_map,
                                            block * keys, key_origin);
        if (block == 0) {
          copy<depth_panels, query_panel_bytes>(query_ring, count, 0, problem.queries_map,
                                                strip.first_query,
                                                problem.queries_origin(strip.batch));
        }
        copy<width_panels, key_panel_bytes>(value_ring, turn, value_offset, problem.values_map,
                                            block * keys, value_origin);
      }
    }
  }

  FRIT_INLINE void start_scores(float (&scores)[keys / 8][4], u64 left, u32 turn) const {
    const u64 right =
        panel_operand(base + key_offset + key_ring.slot_of(turn) * depth_panels * key_panel_bytes);
    begin_products();
#pragma unroll
    for (int d = 0; d < Problem::tile_depth; d += 16) {
      Wgmma<keys>::template multiply<false>(
          scores, advanced(left, d / 64 * query_panel_bytes + d % 64 * 2),
          advanced(right, d / 64 * key_panel_bytes + d % 64 * 2), d > 0);
    }
    commit_products();
  }

  FRIT_INLINE void start_mixing(float (&mixed)[width / 8][4], const u32 (&weights)[keys / 16][4],
                                u32 turn) const {
    const u64 right = panel_operand(
        base + value_offset + value_ring.slot_of(turn) * width_panels * key_panel_bytes,
        key_panel_bytes);
    value_ring.await(turn);
    pin(mixed);
    begin_products();
#pragma unroll
    for (int step = 0; step < keys / 16; ++step) {
      Wgmma<width>::template multiply<true>(mixed, weights[step],
                                            advanced(right, step * 16 * panel_row_bytes), true);
    }
    commit_products();
  }

  FRIT_INLINE void attend(const Strip &strip, int warpgroup, u32 count, u32 &turn) const {
    constexpr bool takes_turns = consumers == 2;
    const int group_query = strip.first_query + warpgroup * 64;
    const int warp_query = group_query + threadIdx.x / 32 % 4 * 16;
    const u64 left =
        panel_operand(base + query_ring.slot_of(count) * depth_panels * query_panel_bytes +
                      warpgroup * 64 * panel_row_bytes);
    Softmax softmax;
    float mixed[1][width / 8][4] = {};
    float scores[keys / 8][4];
    u32 weights[keys / 16][4];

    const auto biases_of = [&](int block) {
      return Biases<Problem, keys / 8>(problem, block * keys, warp_query, strip.batch);
    };
    const auto weigh = [&](int block, const auto &biases) {
      pin(scores);
      key_ring.release(turn);
      const int end = (block + 1) * keys;
      softmax.weigh(scores, biases, problem, block * keys, warp_query, strip.batch,
                    end > problem.keys() || (Problem::is_causal && end - 1 > group_query));
      // Here, the branch keeps the assembler from waiting for the mixing before the weighing.
      pin(scores);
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

    const auto first_biases = biases_of(0);
    query_ring.await(count);
    key_ring.await(turn);
    start_scores(scores, left, turn);
    await_products<0>();
    weigh(0, first_biases);
    narrow();
#pragma unroll 1
    for (int block = 1; block < strip.blocks; ++block) {
      ++turn;
      if constexpr (takes_turns) {
        await_turn(warpgroup);
      }
      start_scores(scores, left, turn);
      start_mixing(mixed[0], weights, turn - 1);
      if constexpr (takes_turns) {
        pass_turn(warpgroup);
      }
      const auto biases = biases_of(block);
      await_products<1>();
      weigh(block, biases);
      await_products<0>();
      pin(mixed[0]);
      value_ring.release(turn - 1);
      Softmax::scale_rows(mixed[0], softmax.fades);
      narrow();
    }
    query_ring.release(count);
    start_mixing(mixed[0], weights, turn);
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
    for (u32 count = 0; index_of(count) < strips; ++count) {
      attend(strip_at(index_of(count)), warpgroup, count, turn);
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
    }
    __syncthreads();
    specialise_warps<consumers>([&] { produce(); }, [&](int group) { consume(group); });
  }
};
