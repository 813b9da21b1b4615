// A matmul of at most eight rows, which takes as long as its right operand takes to read.
//
// A block makes tiles of 16 columns, and its warps share the depth. The right operand goes from
// memory straight to registers, as the instruction's left one, so that the eight rows are its
// columns. A lane takes whichever 16 bytes are next to each other: the order within the depth does
// not matter. Its loads run on into the next tile, so memory stays busy while one is finished.
//
// A matmul may have a twin, with the same left operand. A tile then has eight columns of each.

template <typename Problem>
struct FewRows {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Words = Streaming::Words;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int slots = Problem::slots;  // steps that a lane has in flight
  static constexpr int lanes = 16 / sizeof(Element);
  static constexpr int rounds = Problem::rounds;
  static constexpr int products = Problem::products;
  static constexpr int tile_columns = 16 / products;
  static constexpr int pieces = rounds * slots * warps * 4;
  static constexpr int pitch = pieces * 16 + 64;
  static constexpr int share_floats = Problem::tile_rows * 17;  // the sums, then the rows' squares
  static_assert(Problem::shared_bytes >= Problem::tile_rows * pitch + warps * share_floats * 8);

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const u32 across = (problem.columns() + tile_columns - 1) / tile_columns;
  const u32 tiles = across * problem.batches();
  // Fewer blocks with equal shares end sooner than all of them would with a few tiles left over.
  const u32 blocks = (tiles - 1) / ((tiles - 1) / gridDim.x + 1) + 1;
  const Element *columns[2];
  Words loaded[slots][2];
  const Streaming streaming;

  FRIT_INLINE explicit FewRows(const Problem &given) : problem(given) {}

  FRIT_INLINE int batch_of(u32 tile) const { return problem.batches() == 1 ? 0 : tile / across; }
  FRIT_INLINE int column_of(u32 tile, int place) const {
    return (tile - batch_of(tile) * across) * tile_columns + place % tile_columns;
  }

  FRIT_INLINE void aim_loads_at(u32 tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = frit_min(column_of(tile, half * 8 + lane / 4), problem.columns() - 1);
      const int batch = batch_of(tile);
      columns[half] = half == 0 ? problem.first_matrix(batch) + column * problem.first_stride()
                                : problem.last_matrix(batch) + column * problem.last_stride();
    }
  }

  // Two steps in a row are one line of the cache.
  FRIT_INLINE int piece_of(int step) const {
    return (step / 2 * warps + warp) * 8 + step % 2 * 4 + lane % 4;
  }

  FRIT_INLINE bool is_inside(int piece) const {
    return problem.depth() == pieces * lanes || piece * lanes < problem.depth();
  }

  FRIT_INLINE void load(int round, int slot) {
    const int piece = piece_of(round * slots + slot);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      loaded[slot][half] = streaming.load(columns[half] + piece * lanes, is_inside(piece));
    }
  }

  FRIT_INLINE void stage_left(int batch) const {
    for_each_piece<Problem::threads, Problem::tile_rows, pieces>([&](int row, int piece) {
      auto *destination = reinterpret_cast<Element *>(frit_shared + row * pitch + piece * 16);
      if (!is_inside(piece)) {
        *reinterpret_cast<Words *>(destination) = {};
      } else if (row < problem.rows()) {
        problem.copy_left(destination, piece, row, batch);
      }
    });
    commit_copies();
    await_copies<0>();
  }

  FRIT_INLINE void accumulate(float (&sums)[2][4], float (&squares)[4], u32 next_tile) {
    const u8 *left = frit_shared + frit_min(lane / 4, problem.rows() - 1) * pitch;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      const bool is_last = round + 1 == rounds;
      if (is_last) {
        aim_loads_at(next_tile);
      }
#pragma unroll
      for (int slot = 0; slot < slots; ++slot) {
        const Words x =
            *reinterpret_cast<const Words *>(left + piece_of(round * slots + slot) * 16);
        const u32(&low)[4] = loaded[slot][0].lane;
        const u32(&high)[4] = loaded[slot][1].lane;
        Type::multiply(sums[0], {low[0], high[0], low[1], high[1]}, x.lane[0], x.lane[1]);
        Type::multiply(sums[1], {low[2], high[2], low[3], high[3]}, x.lane[2], x.lane[3]);
        if constexpr (Problem::is_normed) {  // on the diagonal of the rows' product with themselves
          Type::multiply(squares, {x.lane[0], x.lane[2], x.lane[1], x.lane[3]}, x.lane[0],
                         x.lane[1]);
          Type::multiply(squares, {x.lane[2], x.lane[0], x.lane[3], x.lane[1]}, x.lane[2],
                         x.lane[3]);
        }
        if (!is_last || next_tile < tiles) {
          load(is_last ? 0 : round + 1, slot);
        }
      }
    }
  }

  FRIT_INLINE void make_tile(u32 tile, float *shares) {
    const int row = threadIdx.x / 16;
    const int column = column_of(tile, threadIdx.x % 16);
    const int batch = batch_of(tile);
    const auto extras = fetch_extras(problem, column, row, batch);
    if (tile < blocks || batch != batch_of(tile - blocks)) {
      stage_left(batch);
    }
    float sums[2][4] = {};
    float squares[4] = {};
    accumulate(sums, squares, tile + blocks);

#pragma unroll
    for (int index = 0; index < 4; ++index) {
      if (const int summed_row = lane % 4 * 2 + index % 2; summed_row < Problem::tile_rows) {
        shares[warp * share_floats + summed_row * 16 + index / 2 * 8 + lane / 4] =
            sums[0][index] + sums[1][index];
      }
    }
    float *row_squares = shares + Problem::tile_rows * 16;
    if (Problem::is_normed && lane / 4 < Problem::tile_rows && lane / 8 == lane % 4) {
      row_squares[warp * share_floats + lane / 4] = lane / 4 % 2 == 0 ? squares[0] : squares[1];
    }
    __syncthreads();
    if (row < Problem::tile_rows && threadIdx.x % 16 < tile_columns) {
      float totals[products];
#pragma unroll
      for (int product = 0; product < products; ++product) {
        totals[product] =
            add_shares<1, warps>(shares + threadIdx.x + product * 8, share_floats).lane[0];
        if constexpr (Problem::is_normed) {
          totals[product] *=
              problem.share(add_shares<1, warps>(row_squares + row, share_floats).lane[0]);
        }
      }
      finish_piece(problem, totals, extras, column, row, batch);
    }
  }

  FRIT_INLINE void run() {
    if (blockIdx.x >= blocks) {
      return;
    }
    if constexpr (!Problem::is_right_fixed) {
      frit_await_earlier_kernels();
    }
    aim_loads_at(blockIdx.x);
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      load(0, slot);
    }
    frit_await_earlier_kernels();

    // Tiles take turns at two sets of shares, so that each needs only one barrier.
    auto *shares = reinterpret_cast<float *>(frit_shared + Problem::tile_rows * pitch);
#pragma unroll 1
    for (u32 tile = blockIdx.x, turn = 0; tile < tiles; tile += blocks, turn ^= 1) {
      make_tile(tile, shares + turn * warps * share_floats);
    }
  }
};
