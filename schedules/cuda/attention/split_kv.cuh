// Attention of a few queries takes as long as its keys and values take to read. So the keys are
// shared among the warps of a block, and the blocks of a cluster. This merges the shares, in order,
// and finishes the result.

template <typename Problem>
struct SplitKv {
  using Softmax = RunningSoftmax<Problem>;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int splits = Problem::splits;
  static constexpr int heads = Problem::heads;  // neighbouring batches, of which a block has all
  static constexpr int rows = Problem::most_rows * heads;
  static constexpr int width = Problem::tile_width;
  // A share has for each query its mixed values, then their peak, then their weights' total.
  static constexpr int pitch = width + 8;
  static constexpr int share_floats = rows * pitch;
  static constexpr int bytes = (warps + splits) * share_floats * 4;

  const Problem &problem;
  float *const of_warps;
  float *const of_blocks = of_warps + warps * share_floats;
  const int split = blockIdx.x % splits;
  const int batch = blockIdx.x / splits * heads;

  FRIT_INLINE SplitKv(const Problem &given, u8 *memory)
      : problem(given), of_warps(reinterpret_cast<float *>(memory)) {
    if constexpr (splits > 1) {
      synchronize_cluster();  // A block may be sent nothing until it has started.
    }
  }

  // Where this warp writes its share of a query.
  FRIT_INLINE float *line_of(int row) const {
    return of_warps + threadIdx.x / 32 * share_floats + row * pitch;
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
    const int query = row / heads;
    const int own_batch = batch + row % heads;
#pragma unroll
    for (int index = 0; index < 2; ++index) {
      const float value = mixed.lane[index] * problem.share(total);
      finish_piece(problem, &value, fetch_extras(problem, column + index, query, own_batch),
                   column + index, query, own_batch);
    }
  }

  FRIT_INLINE void finish_all() const {
    __syncthreads();
    const auto finish_merged = [&](int row, int column, const auto &mixed, float, float total) {
      finish(row, column, mixed, total);
    };
    if constexpr (splits == 1) {
      merge<warps>(of_warps, finish_merged);
    } else {
      merge<warps>(of_warps, [&](int row, int column, const auto &mixed, float peak, float total) {
        const u32 line = address_in_block(0, of_blocks + split * share_floats + row * pitch);
        send_pair(line + column * 4, {{mixed.lane[0], mixed.lane[1]}});
        if (column == 0) {
          send_pair(line + width * 4, {{peak, total}});
        }
      });
      synchronize_cluster();
      if (split == 0) {
        merge<splits>(of_blocks, finish_merged);
      }
    }
  }
};
