// A matmul of a few rows by quantised weights, which takes as long as their codes take to read.
//
// As in `Gemv`, a block makes tiles of columns, its warps share the depth, and the weights go from
// memory to registers as the instruction's left operand. There they are widened and scaled. They
// are packed so that a step of a warp, over a square of 16 columns, is 512 bytes in a row: lane 4 *
// quad + place has two words of column `quad`, each followed by one of the column eight further.
// A single row by integers is a `FixedPointRow`, and nothing is widened.
//
// Rows that do not fit in shared memory together are taken in strips, each by blocks of its own.

// Both halves of a register as one whole number, which must fit the type's fraction.
template <typename Type>
__host__ __device__ constexpr u32 twice(int number) {
  const int size = number < 0 ? -number : number;
  int exponent = 0;
  while (size >> (exponent + 1) != 0) {
    ++exponent;
  }
  const int bias = (1 << (14 - Type::fraction_bits)) - 1;
  const u32 bits =
      ((bias + exponent - 1) << Type::fraction_bits) + (size << Type::fraction_bits >> exponent);
  return (bits | (number < 0 ? 0x8000 : 0)) * 0x10001;
}

// (bits & mask) ^ flips. With two constants, the compiler would make two instructions of it.
FRIT_INLINE u32 masked(u32 bits, u32 mask, u32 flips) {
  asm("lop3.b32 %0, %0, %1, %2, 106;" : "+r"(bits) : "r"(mask), "r"(flips));
  return bits;
}

// Two neighbouring codes of a word, exactly. An integer is written into the fraction of a number
// whose last place is 1, and that number is then taken away.
template <typename Type, int bits, bool is_real>
FRIT_INLINE u32 widened_codes(u32 word, int pair) {
  constexpr int whole = 1 << Type::fraction_bits;
  const u32 low = word >> pair * bits;
  if constexpr (is_real) {
    const u32 high = word << (8 - pair * bits);
    const u32 small = (high & 0x80008000) | (high & 0x7f007f00) >> (11 - Type::fraction_bits);
    constexpr u32 rebias = ((2 << (14 - Type::fraction_bits)) - 9) << Type::fraction_bits;
    return Type::multiply_add(small, rebias * 0x10001, 0x80008000);
  } else if constexpr (bits > Type::fraction_bits) {
    return Type::multiply_add(masked(low, 0x00800080, twice<Type>(whole)), twice<Type>(-1),
                              masked(low, 0x007f007f, twice<Type>(whole)));
  } else {
    constexpr int origin = whole + (1 << (bits - 1));
    return Type::multiply_add(
        masked(low, ((1 << bits) - 1) * 0x10001, twice<Type>(bits == 4 ? whole : origin)),
        twice<Type>(1), twice<Type>(-origin));
  }
}

template <typename Problem>
struct DequantizingGemv {
  using Type = typename Problem::Type;
  using Words = Streaming::Words;

  static constexpr int warps = Problem::threads / 32;
  static constexpr int lines = Problem::lines;  // the steps that a warp has in flight
  static constexpr int squares = Problem::squares;
  static constexpr int products = Problem::products;  // with a twin, each has one square
  static constexpr int tile_rows = Problem::tile_rows;
  static constexpr int tile_columns = 16 * squares / products;
  static constexpr int octets = (tile_rows + 7) / 8;
  static constexpr int word_pairs = 16 / Problem::bits;
  static constexpr int step_depth = 16 * word_pairs;
  static constexpr int steps = Problem::steps;
  static constexpr int rounds = (steps + lines * warps - 1) / (lines * warps);
  static constexpr int pieces = steps * step_depth / 8;
  static constexpr bool has_one_group = Problem::group == steps * step_depth;
  static constexpr int pitch = Problem::pitch;
  static constexpr int share_pitch = 16 * squares + 4;
  static constexpr int share_floats = tile_rows * share_pitch;
  static_assert(Problem::shared_bytes >=
                tile_rows * (pitch + warps * 4) + warps * share_floats * 8);

  // What a lane has of one step of a square. The last two have a half for each of its columns.
  struct Loaded {
    Words words;
    u32 scales;
    u32 zeros;
  };

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const u32 across = (problem.columns() + tile_columns - 1) / tile_columns;
  const u32 tiles = across * ((problem.rows() + tile_rows - 1) / tile_rows);
  const u32 own_tiles = (tiles - 1) / gridDim.x + 1;
  const u32 end = frit_min((blockIdx.x + 1) * own_tiles, tiles);
  float *const row_squares = reinterpret_cast<float *>(frit_shared + tile_rows * pitch);
  u32 aimed = 0;  // the first square of the tile that is being loaded
  Loaded loaded[lines][squares] = {};
  const Streaming streaming;

  FRIT_INLINE explicit DequantizingGemv(const Problem &given) : problem(given) {}

  FRIT_INLINE int strip_of(u32 tile) const {
    return problem.rows() <= tile_rows ? 0 : tile / across;
  }
  FRIT_INLINE int column_of(u32 tile) const {
    return (tile - strip_of(tile) * across) * tile_columns;
  }
  FRIT_INLINE int step_of(int round, int line) const {
    return (round * lines + line) * warps + warp;
  }
  FRIT_INLINE bool is_inside(int step) const {
    return steps == rounds * lines * warps || step < steps;
  }

  FRIT_INLINE void load(int round, int line) {
    const int step = step_of(round, line);
    const u32 group =
        static_cast<u32>(step * step_depth + lane % 4 * (step_depth / 4)) / Problem::group;
#pragma unroll
    for (int square = 0; square < squares && is_inside(step); ++square) {
      const bool is_twin = products > 1 && square > 0;
      const u32 panel = frit_min<u32>(aimed + square / products, (problem.columns() - 1) / 16);
      const u32 place = (panel * (steps * step_depth / Problem::group) + group) * 8 + lane / 4;
      const auto pair_in = [&](const u16 *halves) {
        return reinterpret_cast<const u32 *>(halves)[place];
      };
      Loaded &own = loaded[line][square];
      own.words = streaming.load((is_twin ? problem.last_words(0) : problem.first_words(0)) +
                                     ((panel * steps + step) * 32 + lane) * 4,
                                 true);
      if (has_one_group && line > 0) {
        continue;
      }
      own.scales = pair_in(is_twin ? problem.last_scales(0) : problem.first_scales(0));
      if constexpr (Problem::has_zeros) {
        own.zeros = pair_in(is_twin ? problem.last_zeros(0) : problem.first_zeros(0));
      }
    }
  }

  // Each warp also adds up its share of each row's squares.
  FRIT_INLINE void stage_left(int first_row) const {
    for (int row = 0; row < frit_min(tile_rows, problem.rows() - first_row); ++row) {
      float total = 0;
      constexpr int together = Problem::is_fixed_point ? word_pairs / 2 : 1;
      for_each_piece<Problem::threads, 1, pieces / together>([&](int, int run) {
        if constexpr (Problem::is_normed) {
#pragma unroll
          for (int piece = 0; piece < together; ++piece) {
            float parts[8];
            problem.fetch_squares(parts, run * together + piece, first_row + row, 0);
#pragma unroll
            for (const float part : parts) {
              total += part;
            }
          }
        }
        if constexpr (Problem::is_fixed_point) {
          FixedPointRow<Problem>().stage(problem, run);
        } else {
          problem.copy_left(reinterpret_cast<u16 *>(frit_shared + row * pitch + run * 16), run,
                            first_row + row, 0);
        }
      });
#pragma unroll
      for (int mask = 16; Problem::is_normed && mask > 0; mask /= 2) {
        total += frit_shuffle(total, mask);
      }
      if (Problem::is_normed && lane == 0) {
        row_squares[warp * tile_rows + row] = total;
      }
    }
    commit_copies();
    await_copies<0>();
  }

  static FRIT_INLINE u32 weights_of(const Loaded &own, int word, int half, int pair) {
    const auto both = [&](u32 halves) {
      const auto own_half = static_cast<u16>(halves >> 16 * half);
      asm("mov.b32 %0, {%1, %1};" : "=r"(halves) : "h"(own_half));
      return halves;
    };
    u32 codes =
        widened_codes<Type, Problem::bits, Problem::is_real>(own.words.lane[2 * word + half], pair);
    if constexpr (Problem::has_zeros) {
      codes = Type::multiply_add(both(own.zeros), twice<Type>(-1), codes);
    }
    return Type::multiply_add(codes, both(own.scales), 0x80008000);
  }

  FRIT_INLINE void multiply_step(float (&sums)[squares][octets][4], const Loaded (&own)[squares],
                                 int step, int rows) const {
#pragma unroll
    for (int piece = 0; piece < word_pairs / 2; ++piece) {
      Words left[octets];
#pragma unroll
      for (int octet = 0; octet < octets; ++octet) {
        const int row = frit_min(octet * 8 + lane / 4, rows - 1);
        left[octet] = *reinterpret_cast<const Words *>(
            frit_shared + row * pitch + ((step * 4 + lane % 4) * (word_pairs / 2) + piece) * 16);
      }
#pragma unroll
      for (int square = 0; square < squares; ++square) {
        Words right[2];
#pragma unroll
        for (int index = 0; index < 8; ++index) {
          const int pair = piece * 4 + index % 4;
          right[index / 4].lane[index % 4] =
              weights_of(own[square], pair / word_pairs, index / 4, pair % word_pairs);
        }
#pragma unroll
        for (int octet = 0; octet < octets; ++octet) {
          multiply_pieces<Type>(sums[square][octet], right[0], right[1], left[octet]);
        }
      }
    }
  }

  FRIT_INLINE void accumulate(float *share, u32 tile, int rows) {
    float sums[squares][octets][4] = {};
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      const bool is_last = round + 1 == rounds;
      if (is_last) {
        aimed = column_of(tile + 1) / 16;
      }
#pragma unroll
      for (int index = squares; index < lines * squares && has_one_group; ++index) {
        loaded[index / squares][index % squares].scales = loaded[0][index % squares].scales;
        loaded[index / squares][index % squares].zeros = loaded[0][index % squares].zeros;
      }
#pragma unroll
      for (int line = 0; line < lines; ++line) {
        const int step = step_of(round, line);
        if constexpr (Problem::is_fixed_point) {
#pragma unroll
          for (int square = 0; square < squares && is_inside(step); ++square) {
            const Loaded &own = loaded[line][square];
            FixedPointRow<Problem>().multiply(sums[square][0], step, own.words, own.scales,
                                              own.zeros);
          }
        } else if (is_inside(step)) {
          multiply_step(sums, loaded[line], step, rows);
        }
        if (!is_last || tile + 1 < end) {
          load(is_last ? 0 : round + 1, line);
        }
      }
    }
#pragma unroll
    for (int square = 0; square < squares && Problem::is_fixed_point; ++square) {
      float (&own)[4] = sums[square][0];
#pragma unroll
      for (int half = 1; half >= 0; --half) {
        const float pair = own[half] + frit_shuffle(own[half], 1);
        own[2 * half] = pair + frit_shuffle(pair, 2);
      }
    }
#pragma unroll
    for (int index = 0; index < squares * octets * 4; ++index) {
      const int row = index / 4 % octets * 8 + lane % 4 * 2 + index % 2;
      if (row < tile_rows) {
        share[row * share_pitch + index / 4 / octets * 16 + index / 2 % 2 * 8 + lane / 4] =
            sums[index / 4 / octets][index / 4 % octets][index % 4];
      }
    }
  }

  FRIT_INLINE void make_tile(u32 tile, float *shares) {
    const int first_row = strip_of(tile) * tile_rows;
    const int column = column_of(tile) + threadIdx.x % tile_columns;
    int row = threadIdx.x / tile_columns;
    auto extras = fetch_extras(problem, column, first_row + row, 0);
    if (tile == blockIdx.x * own_tiles || strip_of(tile) != strip_of(tile - 1)) {
      if (problem.rows() > tile_rows) {
        __syncthreads();
      }
      stage_left(first_row);
    }
    accumulate(shares + warp * share_floats, tile, frit_min(tile_rows, problem.rows() - first_row));
    __syncthreads();
    while (row < tile_rows) {
      float totals[products];
#pragma unroll
      for (int product = 0; product < products; ++product) {
        totals[product] = add_shares<1, warps>(shares + row * share_pitch +
                                                   threadIdx.x % tile_columns + product * 16,
                                               share_floats)
                              .lane[0];
        if constexpr (Problem::is_normed) {
          totals[product] *=
              problem.share(add_shares<1, warps>(row_squares + row, tile_rows).lane[0]);
        }
      }
      finish_piece(problem, totals, extras, column, first_row + row, 0);
      row += Problem::threads / tile_columns;
      if (row < tile_rows) {
        extras = fetch_extras(problem, column, first_row + row, 0);
      }
    }
  }

  FRIT_INLINE void run() {
    const u32 first = blockIdx.x * own_tiles;
    if (first >= tiles) {
      return;
    }
    if constexpr (!Problem::is_right_fixed) {
      frit_await_earlier_kernels();
    } else if constexpr (Problem::leaves_room) {
      frit_let_next_kernel_start();
    }
    aimed = column_of(first) / 16;
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      load(0, line);
    }
    frit_await_earlier_kernels();

    // Tiles take turns at two sets of shares, so that each needs only one barrier.
#pragma unroll 1
    for (u32 tile = first; tile < end; ++tile) {
      make_tile(tile, row_squares + warps * (tile_rows + tile % 2 * share_floats));
    }
  }
};
