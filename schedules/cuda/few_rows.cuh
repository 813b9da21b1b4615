// A matmul of at most eight rows, which takes as long as its right operand takes to read.
//
// A block makes 16 columns, and its warps share the depth. The right operand goes from memory
// straight to registers, as the instruction's left one, so that the eight rows are its columns. A
// lane takes whichever 16 bytes are next to each other: the order within the depth does not matter.

template <typename Problem>
struct FewRows {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;
  using Words = FritVector<u32, 4>;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int slots = Problem::slots;  // steps that a lane has in flight
  static constexpr int lanes = 16 / sizeof(Element);
  static constexpr int rounds = Problem::rounds;
  static constexpr int pieces = rounds * slots * warps * 4;
  static constexpr int pitch = pieces * 16 + 64;
  static constexpr int share_floats = Problem::tile_rows * 17;  // the sums, then the rows' squares
  static_assert(Problem::shared_bytes >= Problem::tile_rows * pitch + warps * share_floats * 4);

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const u32 across = (problem.columns() + 15) / 16;
  const int first_column = blockIdx.x % across * 16;
  const int batch = blockIdx.x / across;
  const Element *columns[2];
  Words loaded[slots][2];
  u64 policy;

  FRIT_INLINE explicit FewRows(const Problem &given) : problem(given) {
    // What is read once a call had better leave the cache to what is read again.
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = frit_min(first_column + half * 8 + lane / 4, problem.columns() - 1);
      columns[half] = problem.right_matrix(batch) + column * problem.right_stride();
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
      u32(&words)[4] = loaded[slot][half].lane;
      words[0] = words[1] = words[2] = words[3] = 0;
      if (is_inside(piece)) {
        asm volatile(
            "ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
            : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
            : "l"(columns[half] + piece * lanes), "l"(policy));
      }
    }
  }

  FRIT_INLINE void stage_left() const {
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

  FRIT_INLINE void accumulate(float (&sums)[2][4], float (&squares)[4]) {
    const u8 *left = frit_shared + frit_min(lane / 4, problem.rows() - 1) * pitch;
#pragma unroll(rounds <= 2 ? rounds : 1)
    for (int round = 0; round < rounds; ++round) {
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
        if (round + 1 < rounds) {
          load(round + 1, slot);
        }
      }
    }
  }

  FRIT_INLINE void run() {
    if constexpr (!Problem::is_right_fixed) {
      frit_await_earlier_kernels();
    }
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      load(0, slot);
    }
    frit_await_earlier_kernels();

    const int row = threadIdx.x / 16;
    const int column = first_column + threadIdx.x % 16;
    const auto extras = fetch_extras(problem, column, row, batch);
    stage_left();
    float sums[2][4] = {};
    float squares[4] = {};
    accumulate(sums, squares);

    auto *shares = reinterpret_cast<float *>(frit_shared + Problem::tile_rows * pitch);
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
    if (row < Problem::tile_rows) {
      auto total = add_shares<1, warps>(shares + threadIdx.x, share_floats);
      if constexpr (Problem::is_normed) {
        total.lane[0] *=
            problem.share(add_shares<1, warps>(row_squares + row, share_floats).lane[0]);
      }
      finish_piece(problem, total.lane, extras, column, row, batch);
    }
  }
};
