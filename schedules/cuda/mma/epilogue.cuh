// Hands a warp's sums to the problem's epilogue, which takes neighbouring columns of one row.
//
// The sums pass through a slab of shared memory, eight rows by one chunk of columns at a time. What
// else the epilogue reads is fetched some passes ahead, and at first before the sums are made.

constexpr int slab_pitch = 72;
constexpr int slab_bytes = 8 * slab_pitch * sizeof(float);

// The warp has `squares` strips of 16 rows, which lie 64 rows apart.
template <typename Problem, int squares, int columns>
struct WarpEpilogue {
  using RowExtras = typename Problem::RowExtras;

  static constexpr int lanes = Problem::result_lanes;
  static constexpr int chunk = columns % 64 == 0 && lanes > 1 ? 64 : 32;
  static constexpr int pieces = chunk / lanes;
  static constexpr int rounds = 8 * pieces / 32;
  static constexpr int passes = 2 * squares * columns / chunk;
  // Many small pieces would make too much code, and many extras too few registers.
  static constexpr int room = 256 / (rounds * sizeof(RowExtras));
  static constexpr bool fetches_ahead = rounds <= (sizeof(RowExtras) == 1 ? 8 : 4) && room > 0;
  static constexpr int ahead = !fetches_ahead ? 1 : passes < room ? passes : room;

  const Problem &problem;
  float *slab;
  int first_row;
  int first_column;
  int batch;
  typename Problem::ColumnExtras of_column;
  RowExtras of_rows[ahead][fetches_ahead ? rounds : 1];

  FRIT_INLINE WarpEpilogue(const Problem &given, u8 *slabs, int row, int column, int given_batch)
      : problem(given),
        slab(reinterpret_cast<float *>(slabs + threadIdx.x / 32 * slab_bytes)),
        first_row(row),
        first_column(column),
        batch(given_batch) {
    fetch_columns(0);
#pragma unroll
    for (int pass = 0; pass < ahead; ++pass) {
      fetch(pass);
    }
  }

  static FRIT_INLINE u32 place_of(int round) { return round * 32 + threadIdx.x % 32; }

  FRIT_INLINE int row_of(int pass, int round) const {
    return first_row + pass / 2 % squares * 64 + pass % 2 * 8 + place_of(round) / pieces;
  }

  FRIT_INLINE int piece_of(int pass, int round) const {
    return static_cast<u32>(first_column) / lanes + pass / 2 / squares * pieces +
           place_of(round) % pieces;
  }

  FRIT_INLINE void fetch(int pass) {
    if constexpr (fetches_ahead) {
#pragma unroll
      for (int round = 0; round < rounds; ++round) {
        fetch_part(problem, of_rows[pass % ahead][round], piece_of(pass, round),
                   row_of(pass, round), batch);
      }
    }
  }

  // A lane has the same columns in every round of a chunk.
  FRIT_INLINE void fetch_columns(int pass) {
    if (fetches_ahead && pass < passes && pass % (2 * squares) == 0) {
      fetch_part(problem, of_column, piece_of(pass, 0), 0, batch);
    }
  }

  FRIT_INLINE const float *sums_of(int round) const {
    return slab + place_of(round) / pieces * slab_pitch + place_of(round) % pieces * lanes;
  }

  FRIT_INLINE void finish_pass(int pass, StripSums<Problem> &strips) const {
    // Each piece is a branch, and many short ones would wait for the slab in turn.
    constexpr bool reads_ahead = fetches_ahead && lanes <= 2;
    FritVector<float, lanes> read[rounds];
    if constexpr (reads_ahead) {
#pragma unroll
      for (int round = 0; round < rounds; ++round) {
        read[round] = frit_load<lanes>(sums_of(round), 0, true);
      }
      __syncwarp();  // or the assembler would move each load into its branch
    }
#pragma unroll(fetches_ahead ? rounds : 1)
    for (int round = 0; round < rounds; ++round) {
      const int piece = piece_of(pass, round);
      const int row = row_of(pass, round);
      strips.finish(
          problem, reads_ahead ? read[round].lane : sums_of(round),
          fetches_ahead
              ? Extras<Problem>{of_column, of_rows[pass % ahead][fetches_ahead ? round : 0]}
              : fetch_extras(problem, piece, row, batch),
          piece, row, batch);
    }
    if (pass % 2 == 1) {
      strips.template store<pieces>(problem, piece_of(pass, 0), row_of(pass, 0), batch);
    }
  }

  FRIT_INLINE void finish(const typename Problem::Type::Sum (&sums)[squares][columns / 8][4]) {
    const int corner = threadIdx.x % 32 / 4 * slab_pitch + threadIdx.x % 4 * 2;
    StripSums<Problem> strips;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      __syncwarp();
#pragma unroll
      for (int eighth = 0; eighth < chunk / 8; ++eighth) {
        const auto &sum = sums[pass / 2 % squares][pass / 2 / squares * chunk / 8 + eighth];
        frit_store<2>(slab, corner + eighth * 8, true, pair_at(sum + pass % 2 * 2));
      }
      __syncwarp();
      finish_pass(pass, strips);
      fetch_columns(pass + 1);
      if (pass + ahead < passes) {
        fetch(pass + ahead);
      }
    }
  }
};

// The same for a warpgroup whose sums are one block's share of the depth. Each block of the cluster
// is sent every share of some rows, and adds them in order.
template <typename Problem, int columns>
struct ClusterEpilogue {
  static constexpr int splits = Problem::splits;
  static constexpr int lanes = Problem::result_lanes;
  static constexpr int rows = 64 / splits;
  static constexpr int pitch = columns + 8;
  static constexpr int pieces = columns / lanes;
  static constexpr int rounds = (rows * pieces + 127) / 128;

  const Problem &problem;
  float *inbox;
  int first_row;
  int first_piece;
  int batch;
  Extras<Problem> extras;

  FRIT_INLINE ClusterEpilogue(const Problem &given, u8 *memory, int warp_row, int column,
                              int given_batch)
      : problem(given),
        inbox(reinterpret_cast<float *>(memory)),
        first_row(warp_row - threadIdx.x / 32 * 16 + blockIdx.x % splits * rows),
        first_piece(column / lanes),
        batch(given_batch),
        extras(fetch(0)) {}

  FRIT_INLINE auto fetch(int round) const {
    const u32 place = round * 128 + threadIdx.x;
    return fetch_extras(problem, first_piece + place % pieces, first_row + place / pieces, batch);
  }

  FRIT_INLINE void finish(const typename Problem::Type::Sum (&sums)[1][columns / 8][4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
      const u32 line = blockIdx.x % splits * rows + row % rows;
      const u32 address = address_in_block(row / rows, inbox + line * pitch + threadIdx.x % 4 * 2);
#pragma unroll
      for (int eighth = 0; eighth < columns / 8; ++eighth) {
        send_pair(address + eighth * 32, pair_at(sums[0][eighth] + half * 2));
      }
    }
    synchronize_cluster();

#pragma unroll(rounds <= 4 ? rounds : 1)
    for (int round = 0; round < rounds; ++round) {
      const auto current = extras;
      if (round + 1 < rounds) {
        extras = fetch(round + 1);
      }
      const u32 place = round * 128 + threadIdx.x;
      if (place < rows * pieces) {
        const auto total = add_shares<lanes, splits, typename Problem::Type::Sum>(
            inbox + place / pieces * pitch + place % pieces * lanes, rows * pitch);
        finish_piece(problem, total.lane, current, first_piece + place % pieces,
                     first_row + place / pieces, batch);
      }
    }
  }
};
