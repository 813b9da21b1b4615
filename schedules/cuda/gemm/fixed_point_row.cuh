// One row by integer codes, which then go to the instruction for bytes almost as they were loaded.
// Widening them would take nearly as long as reading them.
//
// Each run of the row that a lane has codes for becomes 16-bit integers and a scale. The
// instruction's columns are the two bytes of those, for each of a step's four runs, and are 0
// outside their run. So a lane gets the sums of its own codes, and has their scales.
//
// A byte of two codes is 16 * high + low. It is multiplied whole by a sixteenth of what `high`
// needs, and then `low` by what it still lacks.

template <typename Problem>
struct FixedPointRow {
  using Type = typename Problem::Type;

  static constexpr int pieces = 8 / Problem::bits;  // of 8 elements, in a run
  static constexpr int origin = 1 << (Problem::bits - 1);
  using Digits = FritVector<u32, 2 * pieces>;

  struct alignas(8) Run {
    int offset;  // what the codes' origin adds to a sum, negated
    float scale;
  };

  struct alignas(16) Step {
    Digits digits[9];  // a column each, and then zeros
    Run runs[4];
  };
  static_assert(Problem::pitch == Problem::steps * sizeof(Step));

  Step *const steps = reinterpret_cast<Step *>(frit_shared);
  const int place = threadIdx.x % 4;
  const int quad = threadIdx.x % 32 / 4;

  // Of four integers, the lower digits and the upper. Both are signed.
  static FRIT_INLINE void split(u32 &lower, u32 &upper, int first, int second, int third,
                                int fourth) {
    const u32 front = __byte_perm(first + 128, second + 128, 0x5140);
    const u32 back = __byte_perm(third + 128, fourth + 128, 0x5140);
    lower = __byte_perm(front, back, 0x5410) ^ 0x80808080;
    upper = __byte_perm(front, back, 0x7632);
  }

  FRIT_INLINE void stage(const Problem &problem, int run) const {
    constexpr float greatest = 30000;
    constexpr float whole = 0x1.8p23F;
    float parts[pieces][8];
    float peak = 0;
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      problem.fetch_left(parts[piece], run * pieces + piece, 0, 0);
#pragma unroll
      for (const float part : parts[piece]) {
        peak = frit_maximum(peak, fabsf(part));
      }
    }
    const float scale = frit_maximum(peak * (1 / greatest), 0x1p-126F);
    const float inverse = frit_reciprocal(scale);
    Digits lower;
    Digits upper;
    u32 total = 0;
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      int own[8];
#pragma unroll
      for (int index = 0; index < 8; ++index) {
        const bool is_high = pieces > 1 && index / 2 % 2 == 1;
        const float moved = fmaf(parts[piece][index], inverse / (is_high ? 16 : 1), whole);
        own[index] = static_cast<short>(frit_bits<u32>(moved));
        total += own[index] * (is_high ? 16 : 1);
      }
      if constexpr (pieces > 1) {
        split(lower.lane[piece], upper.lane[piece], own[2], own[6], own[3], own[7]);
        split(lower.lane[2 + piece], upper.lane[2 + piece], own[0] - own[2], own[4] - own[6],
              own[1] - own[3], own[5] - own[7]);
      } else {
        split(lower.lane[0], upper.lane[0], own[0], own[2], own[1], own[3]);
        split(lower.lane[1], upper.lane[1], own[4], own[6], own[5], own[7]);
      }
    }
    Step &step = steps[run / 4];
    step.digits[run % 4 * 2] = lower;
    step.digits[run % 4 * 2 + 1] = upper;
    step.runs[run % 4] = {static_cast<int>(-origin * total), scale};
    if (run % 4 == 0) {
      step.digits[8] = {};
    }
  }

  // `scales` and `zeros` have a half for each of the lane's two columns.
  FRIT_INLINE void multiply(float *sums, int index, const Streaming::Words &words, u32 scales,
                            u32 zeros) const {
    const Digits digits = steps[index].digits[quad / 2 == place ? quad : 8];
    const Run run = steps[index].runs[place];
    u32 whole[4] = {static_cast<u32>(run.offset), 0, static_cast<u32>(run.offset), 0};
    u32 changed[4];
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      changed[word] = pieces > 1 ? words.lane[word] & 0x0f0f0f0f : words.lane[word] ^ 0x80808080;
    }
    if constexpr (pieces > 1) {
      Bytes::multiply(whole, words.lane, digits.lane[0], digits.lane[1]);
    }
    Bytes::multiply(whole, changed, digits.lane[2 * pieces - 2], digits.lane[2 * pieces - 1]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      auto sum = static_cast<float>(static_cast<int>(whole[2 * half] + 256 * whole[2 * half + 1]));
      if constexpr (Problem::has_zeros) {
        sum += Type::part_of(zeros, half) * (static_cast<float>(run.offset) / origin);
      }
      sums[half] += sum * Type::part_of(scales, half) * run.scale;
    }
  }
};
