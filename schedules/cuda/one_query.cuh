// Attention of one query, as in decoding, with plain keys and values. They go from memory straight
// to registers, 16 bytes a lane, and those that the mask hides are not read. Tensor cores would
// need them in shared memory, which would take the cache from the products around this kernel.

template <typename Problem>
struct OneQuery {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Softmax = RunningSoftmax<Problem>;
  using Words = Streaming::Words;

  static constexpr int key_lanes = Problem::key_lanes;
  static constexpr int steps = Problem::steps;  // keys that a lane has in flight
  static constexpr int block_keys = Problem::threads / key_lanes;
  static constexpr int step_keys = block_keys * Problem::splits;
  static_assert(Problem::shared_bytes >= key_lanes * 16 + KeyShares<Problem>::bytes);

  const Problem &problem;
  const KeyShares<Problem> shares = {problem, frit_shared + key_lanes * 16};
  const int column = threadIdx.x % key_lanes * 8;
  const int own_key = shares.split * block_keys + threadIdx.x / key_lanes;
  const Streaming streaming;
  float biases[steps];
  Words keys[steps];
  Words values[steps];
  float peak = Softmax::lowest;
  float total = 0;
  float mixed[8] = {};

  FRIT_INLINE explicit OneQuery(const Problem &given) : problem(given) {}

  static FRIT_INLINE float element_of(const Words &words, int index) {
    return Type::part_of(words.lane[index / 2], index % 2);
  }

  FRIT_INLINE int end_key() const {
    return Problem::is_causal ? frit_min(problem.keys(), 1) : problem.keys();
  }

  FRIT_INLINE float bias_of(int key) const {
    const float bias = fetch_biases(problem, key, 0, shares.batch).lane[0];
    return key < end_key() ? bias : frit_bits<float>(0xff800000U);
  }

  FRIT_INLINE void load(int step, int key) {
    const bool is_seen = !(biases[step] < Softmax::lowest);
    const int batch = shares.batch;
    keys[step] = streaming.load(problem.keys_matrix(batch) + key * problem.keys_stride() + column,
                                is_seen && column < problem.depth());
    values[step] =
        streaming.load(problem.values_matrix(batch) + key * problem.values_stride() + column,
                       is_seen && column < problem.columns());
  }

  FRIT_INLINE Words fetch_query() const {
    auto *query = reinterpret_cast<Element *>(frit_shared);
    for_each_piece<Problem::threads, 1, key_lanes * 8>([&](int /*row*/, int piece) {
      query[piece] = 0;
      if (piece < problem.depth()) {
        problem.copy_queries(query + piece, piece, 0, shares.batch);
      }
    });
    __syncthreads();
    return *reinterpret_cast<const Words *>(query + column);
  }

  FRIT_INLINE void raise_peak(float score) {
    const float fade = Softmax::weight_below(score, peak);
    peak = score;
    total *= fade;
#pragma unroll
    for (float &sum : mixed) {
      sum *= fade;
    }
  }

  FRIT_INLINE void take_in(int step, int key, const Words &query) {
    float dot = 0;
#pragma unroll
    for (int index = 0; index < 8; ++index) {
      dot += element_of(query, index) * element_of(keys[step], index);
    }
#pragma unroll
    for (int distance = 1; distance < key_lanes; distance *= 2) {
      dot += frit_shuffle(dot, distance);
    }
    const float score = problem.score(dot, biases[step], key, 0, shares.batch);
    raise_peak(fmaxf(peak, score));
    const float weight = Softmax::weight_below(peak, score);
    total += weight;
#pragma unroll
    for (int index = 0; index < 8; ++index) {
      mixed[index] += weight * element_of(values[step], index);
    }
  }

  // Each key that is taken in makes room for one of the next round, whose mask is here by then.
  FRIT_INLINE void accumulate() {
    constexpr int round_keys = steps * step_keys;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      biases[step] = bias_of(own_key + step * step_keys);
    }
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      load(step, own_key + step * step_keys);
    }
    const int end = frit_min(end_key(), problem.seen_keys());
    const Words query = fetch_query();
#pragma unroll 1
    for (int first = 0; first < end; first += round_keys) {
      const bool is_last = first + round_keys >= end;
      float next_biases[steps];
      if (is_last) {
        frit_let_next_kernel_start();
      } else {
#pragma unroll
        for (int step = 0; step < steps; ++step) {
          next_biases[step] = bias_of(first + round_keys + own_key + step * step_keys);
        }
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        const int key = first + own_key + step * step_keys;
        take_in(step, key, query);
        if (!is_last) {
          biases[step] = next_biases[step];
          load(step, key + round_keys);
        }
      }
    }
  }

  FRIT_INLINE void write_warp_share() {
    float highest = peak;
#pragma unroll
    for (int distance = key_lanes; distance < 32; distance *= 2) {
      highest = fmaxf(highest, frit_shuffle(highest, distance));
    }
    raise_peak(highest);
#pragma unroll
    for (int distance = key_lanes; distance < 32; distance *= 2) {
      total += frit_shuffle(total, distance);
#pragma unroll
      for (float &sum : mixed) {
        sum += frit_shuffle(sum, distance);
      }
    }
    float *line = shares.line_of(0);
    if (threadIdx.x % 32 < key_lanes && column < Problem::tile_width) {
      frit_store<4>(line, column, true, {{mixed[0], mixed[1], mixed[2], mixed[3]}});
      frit_store<4>(line, column + 4, true, {{mixed[4], mixed[5], mixed[6], mixed[7]}});
    }
    if (threadIdx.x % 32 == 0) {
      frit_store<2>(line, Problem::tile_width, true, {{peak, total}});
    }
  }

  FRIT_INLINE void run() {
    // The next kernel's weights would queue up in front of each of this one's few loads.
    frit_await_earlier_kernels(/*lets_next_start=*/false);
    accumulate();
    write_warp_share();
    shares.finish_all();
  }
};
