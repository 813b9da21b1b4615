// What the tensor-core templates share: `mma.sync` and the copies that feed it, from sm_80 on.
//
// One instruction multiplies 16 rows by 8 columns over 32 bytes of depth, whichever the type. So
// tiles in shared memory are rows of bytes, and one main loop serves every type.

constexpr int mma_depth_bytes = 32;

// Rows are padded by 16 bytes, which spreads the eight that `ldmatrix` reads over all the banks.
__host__ __device__ constexpr int pitch_of(int row_bytes) {
  return row_bytes + 16;
}

// The body of each `multiply`. An instruction's name has to be a literal.
#define FRIT_MMA(variant)                                                \
  asm("mma.sync.aligned." variant                                        \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(low), "r"(high))

struct Bf16 {
  using Element = u16;
  using Sum = float;
  static constexpr bool is_split = false;

  static FRIT_INLINE u32 rounded(u32 bits) { return bits; }

  static FRIT_INLINE u32 pair(float low, float high) {
    u32 bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
  }

  static FRIT_INLINE float part_of(u32 pair, int half) {
    return frit_bits<float>(half == 0 ? pair << 16 : pair & 0xffff0000U);
  }

  static FRIT_INLINE void multiply(float (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    FRIT_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  }

  static FRIT_INLINE u32 multiply_add(u32 pair, u32 factors, u32 addends) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    return pair;
  }

  static constexpr int fraction_bits = 7;
};

struct F16 {
  using Element = u16;
  using Sum = float;
  static constexpr bool is_split = false;

  static FRIT_INLINE u32 rounded(u32 bits) { return bits; }

  static FRIT_INLINE u32 pair(float low, float high) {
    u32 bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
  }

  static FRIT_INLINE float part_of(u32 pair, int half) { return frit_widen_f16(pair >> 16 * half); }

  static FRIT_INLINE void multiply(float (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    FRIT_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  }

  static FRIT_INLINE u32 multiply_add(u32 pair, u32 factors, u32 addends) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    return pair;
  }

  static constexpr int fraction_bits = 10;
};

struct Tf32 {
  using Element = float;
  using Sum = float;
  static constexpr bool is_split = false;

  // Left to itself the instruction would truncate, with twice the error.
  static FRIT_INLINE u32 rounded(u32 bits) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(frit_bits<float>(bits)));
    return bits;
  }

  static FRIT_INLINE void multiply(float (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    FRIT_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
};

// Three products of the operands' high and low parts, which are together as good as float32. The
// instruction ignores an operand's last 13 bits, so a number stands for its own high part.
struct SplitTf32 {
  using Element = float;
  using Sum = float;
  static constexpr bool is_split = true;

  static FRIT_INLINE u32 rounded(u32 bits) { return bits; }

  // It has the number's sign, and is 0 or infinite only if that is. So where a product is infinite,
  // all its three terms are, and none is NaN.
  static FRIT_INLINE u32 low_part(u32 bits) {
    const float whole = frit_bits<float>(bits);
    const float rest = fminf(whole - frit_bits<float>(bits & 0xffffe000U), 1e36F);
    return frit_bits<u32>(fmaf(whole, 0x1p-40F, frit_bits<float>(frit_bits<u32>(rest) + 0x1000)));
  }

  // Tensor cores round their sums toward zero, so these are added to the rest outside them.
  static FRIT_INLINE void multiply(float (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    float part[4] = {};
    Tf32::multiply(part,
                   {low_part(left[0]), low_part(left[1]), low_part(left[2]), low_part(left[3])},
                   low, high);
    Tf32::multiply(part, left, low_part(low), low_part(high));
    Tf32::multiply(part, left, low, high);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      sum[index] += part[index];
    }
  }
};

struct E4m3 {
  using Element = u8;
  using Sum = float;
  static constexpr bool is_split = false;

  static FRIT_INLINE u32 rounded(u32 bits) { return bits; }

  static FRIT_INLINE void multiply(float (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    FRIT_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32");
  }
};

// Unsigned by signed. On their way to the epilogue, the sums' bits pass for those of floats.
struct Bytes {
  using Element = u8;
  using Sum = u32;
  static constexpr bool is_split = false;

  static FRIT_INLINE u32 rounded(u32 bits) { return bits; }

  static FRIT_INLINE void multiply(u32 (&sum)[4], const u32 (&left)[4], u32 low, u32 high) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(low), "r"(high));
  }
};

// Calls `multiply` with the arithmetic for a product of `rows` rows. A single row gains nothing
// from tf32, as it waits for memory, and PyTorch keeps it in float32.
template <typename Type, typename Multiply>
FRIT_INLINE void with_arithmetic(int rows, Multiply multiply) {
  if constexpr (sizeof(typename Type::Element) == 4 && !Type::is_split) {
    if (rows == 1) {
      multiply(SplitTf32());
      return;
    }
  }
  multiply(Type());
}

FRIT_INLINE u32 shared_address(const void *pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// Loads what a call reads once, which had better leave the cache to what is read again.
struct Streaming {
  using Words = FritVector<u32, 4>;

  u64 policy;

  FRIT_INLINE Streaming() { asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy)); }

  // 16 bytes, or else zeros.
  FRIT_INLINE Words load(const void *source, bool is_wanted) const {
    Words words = {};
    if (is_wanted) {
      asm volatile(
          "ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
          : "=r"(words.lane[0]), "=r"(words.lane[1]), "=r"(words.lane[2]), "=r"(words.lane[3])
          : "l"(source), "l"(policy));
    }
    return words;
  }
};

// Multiplies pieces as they were loaded: the order within the depth does not matter. `upper` is of
// the left operand's row `lane / 4`, and `lower` of the row eight below.
template <typename Type>
FRIT_INLINE void multiply_pieces(float (&sums)[4], const Streaming::Words &upper,
                                 const Streaming::Words &lower, const Streaming::Words &right) {
#pragma unroll
  for (int word = 0; word < 4; word += 2) {
    Type::multiply(sums,
                   {upper.lane[word], lower.lane[word], upper.lane[word + 1], lower.lane[word + 1]},
                   right.lane[word], right.lane[word + 1]);
  }
}

// Starts copying 16 bytes, or filling them with zeros.
FRIT_INLINE void frit_copy_async(void *destination, const void *source, bool is_inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(destination)),
               "l"(source), "r"(is_inside ? 16 : 0)
               : "memory");
}

FRIT_INLINE void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for every thread's copies, except the last `pending` batches.
template <int pending>
FRIT_INLINE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
  __syncthreads();
}

// Where a lane points for `ldmatrix` to read 16 rows by 32 bytes, upper half before lower.
FRIT_INLINE u32 square_address(const u8 *corner, int pitch) {
  const int lane = threadIdx.x % 32;
  return shared_address(corner + lane % 16 * pitch + lane / 16 * 16);
}

// 16 rows by one step of depth. That is a left operand, or two right ones: [0] and [2] for the
// first eight rows, and [1] and [3] for the rest.
template <typename Type>
FRIT_INLINE void load_square(u32 (&square)[4], u32 lane_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(square[0]), "=r"(square[1]), "=r"(square[2]), "=r"(square[3])
               : "r"(lane_address)
               : "memory");
#pragma unroll
  for (u32 &part : square) {
    part = Type::rounded(part);
  }
}

// Adds `left` by `right` transposed to a warp's sums, over `depth_bytes` of both tiles' rows.
template <typename Type, int depth_bytes, int row_squares, int column_eighths>
FRIT_INLINE void multiply_tiles(typename Type::Sum (&sums)[row_squares][column_eighths][4],
                                const u8 *left, const u8 *right) {
  constexpr int pitch = pitch_of(depth_bytes);
#pragma unroll
  for (int offset = 0; offset < depth_bytes; offset += mma_depth_bytes) {
    u32 rows[row_squares][4];
#pragma unroll
    for (int row = 0; row < row_squares; ++row) {
      load_square<Type>(rows[row], square_address(left + row * 16 * pitch + offset, pitch));
    }
#pragma unroll
    for (int column = 0; column < column_eighths; column += 2) {
      u32 columns[4];
      load_square<Type>(columns, square_address(right + column * 8 * pitch + offset, pitch));
#pragma unroll
      for (int row = 0; row < row_squares; ++row) {
        Type::multiply(sums[row][column], rows[row], columns[0], columns[2]);
        Type::multiply(sums[row][column + 1], rows[row], columns[1], columns[3]);
      }
    }
  }
}

// Calls `visit(row, piece)` for each piece of each row of a tile, shared among a block's threads.
template <int threads, int rows, int pieces, typename Visit>
FRIT_INLINE void for_each_piece(Visit visit) {
  constexpr int count = rows * pieces;
  constexpr int rounds = (count + threads - 1) / threads;
#pragma unroll(rounds <= 8 ? rounds : 2)
  for (int round = 0; round < rounds; ++round) {
    const u32 index = round * threads + threadIdx.x;
    if (count % threads == 0 || index < count) {
      visit(static_cast<int>(index / pieces), static_cast<int>(index % pieces));
    }
  }
}

// Fills a tile of shared memory, `lanes` elements a piece. `copy(destination, row, piece)` fetches
// one, and says false if it lies outside the operand, where the tile gets zeros.
template <typename Element, int threads, int rows, int columns, int lanes, typename Copy>
FRIT_INLINE void fill_tile(u8 *tile, Copy copy) {
  for_each_piece<threads, rows, columns / lanes>([&](int row, int piece) {
    auto *destination =
        reinterpret_cast<Element *>(tile + row * pitch_of(columns * sizeof(Element))) +
        piece * lanes;
    if (!copy(destination, row, piece)) {
      frit_store<lanes>(destination, 0, true, FritVector<Element, lanes>{});
    }
  });
}

template <typename Sum>
FRIT_INLINE FritVector<float, 2> pair_at(const Sum *sums) {
  return {{frit_bits<float>(sums[0]), frit_bits<float>(sums[1])}};
}

// Writes a warp's sums for 16 rows to a tile of floats, `pitch` of them a row.
template <typename Sum, int column_eighths>
FRIT_INLINE void spill_sums(const Sum (&sums)[column_eighths][4], float *corner, int pitch) {
  const int lane = threadIdx.x % 32;
  const int first = lane / 4 * pitch + lane % 4 * 2;
#pragma unroll
  for (int column = 0; column < column_eighths; ++column) {
    frit_store<2>(corner, first + column * 8, true, pair_at(sums[column]));
    frit_store<2>(corner, first + column * 8 + 8 * pitch, true, pair_at(sums[column] + 2));
  }
}

// The sum, in order, of `count` pieces that lie `stride` floats apart.
template <int lanes, int count, typename Sum = float>
FRIT_INLINE FritVector<float, lanes> add_shares(const float *first, int stride) {
  FritVector<float, lanes> total = frit_load<lanes>(first, 0, true);
#pragma unroll
  for (int share = 1; share < count; ++share) {
    const FritVector<float, lanes> next = frit_load<lanes>(first, share * stride, true);
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
      total.lane[lane] =
          frit_bits<float>(frit_bits<Sum>(total.lane[lane]) + frit_bits<Sum>(next.lane[lane]));
    }
  }
  return total;
}

// Loads what the epilogue reads beside the sums. A piece outside the result gets the nearest one's,
// so that no branch keeps these loads apart.
template <typename Problem, typename Part>
FRIT_INLINE void fetch_part(const Problem &problem, Part &part, int piece, int row, int batch) {
  problem.fetch(part, frit_min(piece, problem.columns() / Problem::result_lanes - 1),
                frit_min(row, problem.rows() - 1), batch);
}

template <typename Problem>
struct Extras {
  typename Problem::ColumnExtras of_column;
  typename Problem::RowExtras of_row;
};

template <typename Problem>
FRIT_INLINE Extras<Problem> fetch_extras(const Problem &problem, int piece, int row, int batch) {
  Extras<Problem> extras;
  fetch_part(problem, extras.of_column, piece, row, batch);
  fetch_part(problem, extras.of_row, piece, row, batch);
  return extras;
}

template <typename Problem>
FRIT_INLINE bool is_in_result(const Problem &problem, int piece, int row) {
  return row < problem.rows() && piece * Problem::result_lanes < problem.columns();
}

template <typename Problem>
FRIT_INLINE void finish_piece(const Problem &problem, const float *sums,
                              const Extras<Problem> &extras, int piece, int row, int batch) {
  if (is_in_result(problem, piece, row)) {
    problem.finish(sums, extras.of_column, extras.of_row, piece, row, batch);
  }
}

constexpr int strip_rows = 16;

// A piece of each of the problem's strip sums, over the rows of a strip that a thread has finished.
template <typename Problem>
struct StripSums {
  static constexpr int count = Problem::strip_sums * Problem::result_lanes;

  float totals[count > 0 ? count : 1] = {};

  FRIT_INLINE void finish(const Problem &problem, const float *sums, const Extras<Problem> &extras,
                          int piece, int row, int batch) {
    if constexpr (count > 0) {
      if (is_in_result(problem, piece, row)) {
        float terms[count];
        problem.fetch_terms(terms, sums, extras.of_column, extras.of_row, piece, row, batch);
        problem.finish(sums, extras.of_column, extras.of_row, piece, row, batch);
#pragma unroll
        for (int index = 0; index < count; ++index) {
          totals[index] += terms[index];
        }
      }
    } else {
      finish_piece(problem, sums, extras, piece, row, batch);
    }
  }

  // Lanes that are a multiple of `apart` from each other have rows of the same piece.
  template <int apart>
  FRIT_INLINE void store(const Problem &problem, int piece, u32 row, int batch) {
    if constexpr (count > 0) {
#pragma unroll
      for (int index = 0; index < count; ++index) {
#pragma unroll
        for (int mask = apart; mask < 32; mask *= 2) {
          totals[index] += frit_shuffle(totals[index], mask);
        }
      }
      if (threadIdx.x % 32 < apart && is_in_result(problem, piece, row)) {
        problem.store_strip(totals, piece, row / strip_rows, batch);
      }
    }
    *this = {};
  }
};

// Finishes a tile that the block has spilled, each thread taking neighbouring columns.
template <int rows, int columns, typename Problem>
FRIT_INLINE void finish_tile(const Problem &problem, const float *tile, int first_row,
                             int first_column, int batch) {
  constexpr int lanes = Problem::result_lanes;
  constexpr int height = Problem::strip_sums > 0 ? strip_rows : 1;
  __syncthreads();
  for_each_piece<Problem::threads, rows / height, columns / lanes>([&](int strip, int piece) {
    const int place = first_column / lanes + piece;
    StripSums<Problem> strips;
    for (int row = strip * height; row < (strip + 1) * height; ++row) {
      strips.finish(problem, tile + row * (columns + 8) + piece * lanes,
                    fetch_extras(problem, place, first_row + row, batch), place, first_row + row,
                    batch);
    }
    strips.template store<32>(problem, place, first_row + strip * height, batch);
  });
}

// From sm_90 on, the blocks of a cluster can write each other's shared memory.
FRIT_INLINE u32 address_in_block(u32 block, const void *pointer) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(pointer)), "r"(block));
  return address;
}

FRIT_INLINE void send_pair(u32 address, const FritVector<float, 2> &pair) {
  asm volatile("st.shared::cluster.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(pair.lane[0]),
               "f"(pair.lane[1])
               : "memory");
}

FRIT_INLINE void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
