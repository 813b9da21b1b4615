// Attention of one query, as in decoding, with keys and values in dense rows, evenly
// spaced or in pages. They go from memory straight
// to the registers of `mma.sync`, 16 bytes a lane, and those that the mask hides are not read.
// Shared memory would take the cache from the products around this kernel.
//
// A block serves up to eight heads that have the same keys and values, and a warp takes 16 keys a
// step. Its load takes a whole line of the cache from each of four. So the instruction's upper rows
// have the first half of each query's line and its lower rows the second, and a score is the two
// sums whose halves match. The result is made transposed, so that no row of it is wasted.

template <typename Problem>
struct DecodeAttention {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Softmax = RunningSoftmax<Problem>;
  using Words = Streaming::Words;

  static constexpr int heads = Problem::heads;
  static constexpr int steps = Problem::steps;  // that a warp has in flight
  static constexpr int depth_runs = (Problem::tile_depth + 63) / 64;
  static constexpr int width_runs = (Problem::tile_width + 63) / 64;
  static constexpr int block_keys = Problem::threads / 32 * 16;
  static constexpr int step_keys = block_keys * Problem::splits;
  static constexpr int query_pitch = depth_runs * 128 + 64;
  static constexpr int query_bytes = heads * query_pitch;
  static_assert(Problem::shared_bytes >= query_bytes + SplitKv<Problem>::bytes);

  struct Step {
    float biases[4];
    int key_row;  // in pages, where that of the key `lane % 16` starts
    int value_row;
    Words keys[4][depth_runs];
    Words values[4][width_runs];
  };

  const Problem &problem;
  const SplitKv<Problem> shares = {problem, frit_shared + query_bytes};
  const int lane = threadIdx.x % 32;
  const int quad = lane / 4;
  const int place = lane % 4;  // in its quad
  const int head = frit_min(quad, heads - 1);
  const int own_key = shares.split * block_keys + threadIdx.x / 32 * 16;
  const Streaming streaming;
  Step loaded[steps];
  float peak = Softmax::lowest;
  float total = 0;
  float mixed[width_runs][4][4] = {};

  FRIT_INLINE explicit DecodeAttention(const Problem &given) : problem(given) {}

  // The keys of a step whose scores a lane has.
  FRIT_INLINE int key_of(int index) const { return index * 4 + place; }

  FRIT_INLINE int end_key() const {
    return Problem::is_causal ? frit_min(problem.keys(), 1) : problem.keys();
  }

  FRIT_INLINE void fetch_mask(Step &step, int first) const {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const int key = first + key_of(index);
      const float bias = fetch_biases(problem, key, 0, shares.batch + head).lane[0];
      step.biases[index] = key < end_key() ? bias : frit_bits<float>(0xff800000U);
    }
  }

  FRIT_INLINE void look_up(Step &step, int first) const {
    if constexpr (Problem::is_paged) {
      const int row = frit_min(first + lane % 16, problem.keys() - 1);
      step.key_row = problem.keys_row(row, shares.batch);
      step.value_row = problem.values_row(row, shares.batch);
    }
  }

  template <int runs>
  FRIT_INLINE void load_row(Words (&pieces)[runs], const Element *row, int length,
                            bool is_seen) const {
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const int column = run * 64 + lane % 8 * 8;
      pieces[run] = streaming.load(row + column, is_seen && column < length);
    }
  }

  FRIT_INLINE void load(Step &step, int first) const {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const u32 seeing = __ballot_sync(~0U, !(step.biases[index] < Softmax::lowest));
      const bool is_seen = (seeing >> lane / 8 & 0x11111111U) != 0;  // by any head
      const int key = index * 4 + lane / 8;
      int key_row;
      int value_row;
      if constexpr (Problem::is_paged) {
        key_row = __shfl_sync(~0U, step.key_row, key);
        value_row = __shfl_sync(~0U, step.value_row, key);
      } else {
        key_row = (first + key) * problem.keys_stride();
        value_row = (first + key) * problem.values_stride();
      }
      load_row(step.keys[index], problem.keys_matrix(shares.batch) + key_row, problem.depth(),
               is_seen);
      load_row(step.values[index], problem.values_matrix(shares.batch) + value_row,
               problem.columns(), is_seen);
    }
  }

  FRIT_INLINE void stage_queries() const {
    for_each_piece<Problem::threads, heads, depth_runs * 64>([&](int row, int piece) {
      auto *destination = reinterpret_cast<Element *>(frit_shared + row * query_pitch) + piece;
      *destination = 0;
      if (piece < problem.depth()) {
        problem.copy_queries(destination, piece, 0, shares.batch + row);
      }
    });
    __syncthreads();
  }

  FRIT_INLINE void score(float (&scores)[4], const Step &step, int first) const {
    const auto *query = reinterpret_cast<const Words *>(frit_shared + head * query_pitch);
    float dots[4][4] = {};
#pragma unroll
    for (int run = 0; run < depth_runs; ++run) {
      const Words upper = query[run * 8 + place];
      const Words lower = query[run * 8 + 4 + place];
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        multiply_pieces<Type>(dots[index], upper, lower, step.keys[index][run]);
      }
    }
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      scores[index] = problem.score(dots[index][0] + dots[index][3], step.biases[index],
                                    first + key_of(index), 0, shares.batch + head);
    }
  }

  // Turns scores into weights, and fades what was mixed before them.
  FRIT_INLINE void weigh(float (&scores)[4]) {
    float highest = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    highest = fmaxf(highest, frit_shuffle(highest, 1));
    highest = fmaxf(fmaxf(highest, frit_shuffle(highest, 2)), peak);
    const float fade = Softmax::weight_below(highest, peak);
    peak = highest;
    total *= fade;
#pragma unroll
    for (float &weight : scores) {
      weight = Softmax::weight_below(peak, weight);
      total += weight;
    }
    const float fades[2] = {__shfl_sync(~0U, fade, place * 8),
                            __shfl_sync(~0U, fade, place * 8 + 4)};
#pragma unroll
    for (int index = 0; index < width_runs * 16; ++index) {
      mixed[index / 16][index / 4 % 4][index % 4] *= fades[index % 2];
    }
  }

  FRIT_INLINE void mix(const float (&weights)[4], const Step &step) {
#pragma unroll
    for (int index = 0; index < width_runs * 4; ++index) {
      // Two columns of each of the keys whose weights this lane has.
      u32 pairs[4];
#pragma unroll
      for (int key = 0; key < 4; ++key) {
        pairs[key] =
            __shfl_sync(~0U, step.values[key][index / 4].lane[index % 4], place * 8 + quad);
      }
      Type::multiply(
          mixed[index / 4][index % 4],
          {__byte_perm(pairs[0], pairs[1], 0x5410), __byte_perm(pairs[0], pairs[1], 0x7632),
           __byte_perm(pairs[2], pairs[3], 0x5410), __byte_perm(pairs[2], pairs[3], 0x7632)},
          Type::pair(weights[0], weights[1]), Type::pair(weights[2], weights[3]));
    }
  }

  // Each step that is taken in makes room for one of the next round, whose mask is here by then.
  FRIT_INLINE void accumulate() {
    constexpr int round_keys = steps * step_keys;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      fetch_mask(loaded[step], own_key + step * step_keys);
      look_up(loaded[step], own_key + step * step_keys);
    }
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      load(loaded[step], own_key + step * step_keys);
    }
    int seen = 0;
#pragma unroll
    for (int other = 0; other < heads; ++other) {
      seen = frit_max(seen, problem.seen_keys(0, shares.batch + other));
    }
    const int end = frit_min(end_key(), seen);
    stage_queries();
#pragma unroll 1
    for (int round = 0; round < end; round += round_keys) {
      const bool is_last = round + round_keys >= end;
#pragma unroll
      for (int step = 0; step < steps && !is_last; ++step) {
        look_up(loaded[step], round + round_keys + own_key + step * step_keys);
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        const int first = round + own_key + step * step_keys;
        float scores[4];
        score(scores, loaded[step], first);
        if (!is_last) {
          fetch_mask(loaded[step], first + round_keys);
        }
        weigh(scores);
        mix(scores, loaded[step]);
        if (!is_last) {
          load(loaded[step], first + round_keys);
        }
      }
    }
  }

  FRIT_INLINE void write_warp_share() {
    total += frit_shuffle(total, 1);
    total += frit_shuffle(total, 2);
    if (quad < heads && place == 0) {
      frit_store<2>(shares.line_of(quad), Problem::tile_width, true, {{peak, total}});
    }
#pragma unroll
    for (int index = 0; index < width_runs * 4; ++index) {
      const int side = index % 2;
      const int word = index / 2 % 2 * 2;
      const int column = index / 4 * 64 + quad * 8 + word * 2;
      const float (&sums)[4][4] = mixed[index / 4];
      if (place * 2 + side < heads && column < Problem::tile_width) {
        frit_store<4>(shares.line_of(place * 2 + side), column, true,
                      {{sums[word][side], sums[word][side + 2], sums[word + 1][side],
                        sums[word + 1][side + 2]}});
      }
    }
  }

  FRIT_INLINE void run() {
    frit_await_earlier_kernels();
    accumulate();
    write_warp_share();
    shares.finish_all();
  }
};
