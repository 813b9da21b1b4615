// A matmul of at most eight rows, which takes as long as its right operand takes to read.
//
// A block makes tiles of 16 columns, and its warps share the depth. The right operand goes from
// memory straight to registers, as the instruction's left one. Its loads run on into the next tile,
// so memory stays busy while one is finished.
//
// A warp's load takes a whole line of the cache from each of four columns: half lines would take
// twice the requests. So the instruction's even rows have the first halves of those lines, and its
// odd rows the second. Its columns are the same halves of four rows of the left operand, and the
// sums whose halves match are kept.
//
// A matmul may have a twin, with the same left operand. A tile then has eight columns of each.

template <typename Problem>
struct Gemv {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Words = Streaming::Words;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int lines = Problem::lines;  // of each column, that a warp has in flight
  static constexpr int lanes = 16 / sizeof(Element);
  static constexpr int rounds = Problem::rounds;
  static constexpr int products = Problem::products;
  static constexpr int tile_columns = 16 / products;
  static constexpr int pieces = rounds * lines * warps * 8;
  static constexpr int pitch = pieces * 16;
  static constexpr int quartets = (Problem::tile_rows + 3) / 4;
  static constexpr int share_floats = Problem::tile_rows * 17;  // the sums, then the rows' squares
  static_assert(Problem::shared_bytes >= Problem::tile_rows * pitch + warps * share_floats * 8);

  // Of four rows. Their squares lie on the diagonal of their product with themselves.
  struct Sums {
    float products[2][4];
    float squares[4];
  };

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const u32 across = (problem.columns() + tile_columns - 1) / tile_columns;
  const u32 tiles = across * problem.batches();
  // Fewer blocks with equal shares end sooner than all of them would with a few tiles left over.
  const u32 blocks = (tiles - 1) / ((tiles - 1) / gridDim.x + 1) + 1;
  const Element *columns[4];
  Words loaded[lines][4];
  const Streaming streaming;

  FRIT_INLINE explicit Gemv(const Problem &given) : problem(given) {}

  FRIT_INLINE int batch_of(u32 tile) const { return problem.batches() == 1 ? 0 : tile / across; }
  FRIT_INLINE int column_of(u32 tile, int place) const {
    return (tile - batch_of(tile) * across) * tile_columns + place % tile_columns;
  }

  FRIT_INLINE void aim_loads_at(u32 tile) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int column = frit_min(column_of(tile, part * 4 + lane / 8), problem.columns() - 1);
      const int batch = batch_of(tile);
      columns[part] = part < 2 ? problem.first_matrix(batch) + column * problem.first_stride()
                               : problem.last_matrix(batch) + column * problem.last_stride();
    }
  }

  FRIT_INLINE int piece_of(int round, int line) const {
    return ((round * lines + line) * warps + warp) * 8 + lane % 8;
  }

  FRIT_INLINE bool is_inside(int piece) const {
    return problem.depth() == pieces * lanes || piece * lanes < problem.depth();
  }

  FRIT_INLINE void load(int round, int line) {
    const int piece = piece_of(round, line);
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      loaded[line][part] = streaming.load(columns[part] + piece * lanes, is_inside(piece));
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

  FRIT_INLINE void accumulate(Sums (&sums)[quartets], u32 next_tile) {
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      const bool is_last = round + 1 == rounds;
      if (is_last) {
        aim_loads_at(next_tile);
      }
#pragma unroll
      for (int line = 0; line < lines; ++line) {
#pragma unroll
        for (int quartet = 0; quartet < quartets; ++quartet) {
          const int row = frit_min(quartet * 4 + lane / 8, problem.rows() - 1);
          const Words x = *reinterpret_cast<const Words *>(frit_shared + row * pitch +
                                                           piece_of(round, line) * 16);
          multiply_pieces<Type>(sums[quartet].products[0], loaded[line][0], loaded[line][1], x);
          multiply_pieces<Type>(sums[quartet].products[1], loaded[line][2], loaded[line][3], x);
          if constexpr (Problem::is_normed) {
            multiply_pieces<Type>(sums[quartet].squares, x, x, x);
          }
        }
        if (!is_last || next_tile < tiles) {
          load(is_last ? 0 : round + 1, line);
        }
      }
    }
  }

  // Of a lane's two neighbouring sums, adds the one whose halves match to that of the other half.
  FRIT_INLINE float join_halves(const float *pair) const {
    const float own = lane / 4 % 2 == 0 ? pair[0] : pair[1];
    return own + frit_shuffle(own, 4);
  }

  FRIT_INLINE void write_share(float *share, const Sums &sums, int row) const {
    const bool writes = row < Problem::tile_rows && lane / 4 % 2 == 0;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const float sum = join_halves(sums.products[part / 2] + part % 2 * 2);
      if (writes) {
        share[row * 16 + part * 4 + lane / 8] = sum;
      }
    }
    if constexpr (Problem::is_normed) {
      const float sum = join_halves(sums.squares);
      if (writes && lane / 8 == lane % 4) {
        share[Problem::tile_rows * 16 + row] = sum;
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
    Sums sums[quartets] = {};
    accumulate(sums, tile + blocks);
#pragma unroll
    for (int quartet = 0; quartet < quartets; ++quartet) {
      write_share(shares + warp * share_floats, sums[quartet], quartet * 4 + lane % 4);
    }
    __syncthreads();
    if (row < Problem::tile_rows && threadIdx.x % 16 < tile_columns) {
      const float *row_squares = shares + Problem::tile_rows * 16;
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
    } else if constexpr (Problem::leaves_room) {
      frit_let_next_kernel_start();
    }
    aim_loads_at(blockIdx.x);
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      load(0, line);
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
