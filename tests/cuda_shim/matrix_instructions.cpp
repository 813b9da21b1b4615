// `ldmatrix`, `mma.sync` and `wgmma`. Both products come down to one step: 16 rows by 8 columns
// over 32 bytes of depth. Lane 4 * quad + place has a part of row or column `quad`, and of row
// `quad + 8`.

#include <array>
#include <cmath>

#include "numbers.h"
#include "ptx.h"
#include "tensor_map.h"

namespace shim {
namespace {

// One row of the left operand or column of the right one, along the depth.
using Run = std::array<uint32_t, 8>;
using Rows = std::array<Run, 16>;
using Columns = std::array<Run, 8>;

template <typename Type>
class Step {
 public:
  explicit Step(const Rows &rows) {
    for (size_t row = 0; row < rows.size(); ++row) {
      for (int k = 0; k < depth; ++k) {
        left_[row][k] = element(rows[row], k);
      }
    }
  }

  // Adds the products to what `sum(lane, index)` refers to. Tensor cores add with two spare bits,
  // below which a sum is lost, and then cut their result toward zero.
  template <typename Sum>
  void add(const Columns &columns, Sum sum) const {
    double right[depth][8];
    for (int column = 0; column < 8; ++column) {
      for (int k = 0; k < depth; ++k) {
        right[k][column] = element(columns[column], k);
        right[k][column] -= are_integers && right[k][column] >= 128 ? 256 : 0;
      }
    }
    for (int row = 0; row < 16; ++row) {
      double totals[8] = {};
      for (int k = 0; k < depth; ++k) {
        for (int column = 0; column < 8; ++column) {
          totals[column] += left_[row][k] * right[k][column];
        }
      }
      for (int column = 0; column < 8; ++column) {
        float &own = sum(row % 8 * 4 + column / 2, row / 8 * 2 + column % 2);
        if constexpr (are_integers) {
          own = std::bit_cast<float>(std::bit_cast<uint32_t>(own) +
                                     static_cast<int32_t>(totals[column]));
          continue;
        }
        const bool is_lost = std::abs(own) < 0x1p-25 * std::abs(totals[column]);
        const Word bits = std::bit_cast<Word>(totals[column] + (is_lost ? 0 : own));
        own = static_cast<float>(std::bit_cast<double>(bits >> 29 << 29));
      }
    }
  }

 private:
  static constexpr int depth = 8 * Type::count;
  static constexpr bool are_integers = std::is_same_v<Type, Bytes>;

  static float element(const Run &run, int k) {
    return Type::widen(run[k / Type::count] >> k % Type::count * (32 / Type::count));
  }

  double left_[16][depth];
};

Rows rows_in_registers(Lanes lanes) {
  Rows rows;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    for (unsigned part = 0; part < 4; ++part) {
      rows[lane / 4 + part % 2 * 8][lane % 4 + part / 2 * 4] = lanes[lane]->get(1, part);
    }
  }
  return rows;
}

template <typename Type>
void multiply(Lanes lanes) {
  Columns columns;
  float sums[warp_size][4];
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    columns[lane / 4][lane % 4] = lanes[lane]->get(2, 0);
    columns[lane / 4][lane % 4 + 4] = lanes[lane]->get(2, 1);
    for (unsigned index = 0; index < 4; ++index) {
      sums[lane][index] = lanes[lane]->real(3, index);
    }
  }
  Step<Type>(rows_in_registers(lanes)).add(columns, [&](int lane, int index) -> float & {
    return sums[lane][index];
  });
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    for (unsigned index = 0; index < 4; ++index) {
      lanes[lane]->set_real(sums[lane][index], index);
    }
  }
}

// Each eight lanes point to the rows of one matrix.
template <bool is_transposed>
void load_matrices(Lanes lanes) {
  for (size_t matrix = 0; matrix < lanes[0]->size(0); ++matrix) {
    uint16_t rows[8][8];
    for (size_t row = 0; row < 8; ++row) {
      std::memcpy(rows[row], shared_at(lanes[matrix * 8 + row]->get(1), 16, 16), 16);
    }
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      const auto element = [&](unsigned along) -> Word {
        return is_transposed ? rows[along][lane / 4] : rows[lane / 4][along];
      };
      lanes[lane]->set(element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16, matrix);
    }
  }
}

// An operand of `wgmma` in shared memory.
class Descriptor {
 public:
  Descriptor(Word bits, bool is_transposed)
      : start_(Word{own_rank()} * window_bytes + field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        is_transposed_(is_transposed) {
    if (bits >> 46 != Word{1} << 16) {
      report("it knows only descriptors with the 128-byte swizzle and no base offset");
    }
  }

  // Reads the rows or columns from `first` to `first + 7`.
  void read(Word first, Run *runs) const {
    if (!is_transposed_) {
      for (Word line = 0; line < 8; ++line) {
        const Word address = start_ + first / 8 * stride_ + line * line_bytes;
        std::memcpy(&runs[line][0], piece_at(address), piece_bytes);
        std::memcpy(&runs[line][4], piece_at(address + piece_bytes), piece_bytes);
      }
      return;
    }
    // A line has 64 of them at one step of the depth.
    for (Word k = 0; k < 16; k += 2) {
      const Word address =
          start_ + first / 64 * leading_ + first % 64 * 2 + k / 8 * stride_ + k % 8 * line_bytes;
      const uint16_t *low = piece_at(address);
      const uint16_t *high = piece_at(address + line_bytes);
      for (size_t index = 0; index < 8; ++index) {
        runs[index][k / 2] = low[index] | uint32_t{high[index]} << 16;
      }
    }
  }

 private:
  static Word field(Word bits, int first) { return (bits >> first & 0x3fff) * 16; }

  static const uint16_t *piece_at(Word address) {
    return reinterpret_cast<const uint16_t *>(
        shared_at(swizzled(address), piece_bytes, piece_bytes));
  }

  Word start_;
  Word leading_;
  Word stride_;
  bool is_transposed_;
};

// A warp's 16 rows of a `wgmma`. It reads shared memory and writes its sums only at the wait.
template <typename Type>
class WarpgroupProduct {
 public:
  explicit WarpgroupProduct(Lanes lanes)
      : is_left_shared_(lanes[0]->size(1) == 1),
        right_(lanes[0]->get(2), Type::count == 2 && lanes[0]->get(is_left_shared_ ? 7 : 6) != 0),
        left_(is_left_shared_
                  ? Descriptor(lanes[0]->get(1), Type::count == 2 && lanes[0]->get(6) != 0)
                  : right_),
        rows_(is_left_shared_ ? Rows() : rows_in_registers(lanes)),
        adds_(lanes[0]->get(3) != 0) {
    if (!std::is_same_v<Type, Bytes> && (lanes[0]->get(4) != 1 || lanes[0]->get(5) != 1)) {
      report("it does not negate operands");
    }
    // Every lane lays its sums out alike.
    for (size_t index = 0; index < lanes[0]->size(0); ++index) {
      offsets_.push_back(lanes[0]->variable(index) - lanes[0]->variable(0));
    }
    for (unsigned lane = 0; lane < warp_size; ++lane) {
      sums_[lane] = lanes[lane]->variable(0);
    }
  }

  void operator()() {
    if (is_left_shared_) {
      const Word first = this_thread().index / warp_size % 4 * 16;
      left_.read(first, &rows_[0]);
      left_.read(first + 8, &rows_[8]);
    }
    const Step<Type> step(rows_);
    for (size_t first = 0; first < offsets_.size(); first += 4) {
      Columns columns;
      right_.read(first * 2, columns.data());
      step.add(columns, [&](int lane, int index) -> float & {
        float &sum = sums_[lane][offsets_[first + index]];
        sum = adds_ ? sum : 0;
        return sum;
      });
    }
  }

 private:
  bool is_left_shared_;
  Descriptor right_;
  Descriptor left_;
  Rows rows_;
  bool adds_;
  std::array<float *, warp_size> sums_;
  std::vector<ptrdiff_t> offsets_;
};

// The lane that acts for a warp is always the same one, and keeps its products.
template <typename Type>
void start_product(Lanes lanes) {
  this_thread().products.start(WarpgroupProduct<Type>(lanes));
}

// The other warps go first, and may refill a stage that was released too early.
void await_products(Call &call) {
  wait_until([] { return true; });
  with_warp(call, [](Lanes lanes) { this_thread().products.finish_all_but(lanes[0]->get(0)); });
}

constexpr Definition definitions[] = {
    {"ldmatrix.sync.aligned.m8n8.x[124].shared.b16", by_warp<load_matrices<false>>},
    {"ldmatrix.sync.aligned.m8n8.x[124].trans.shared.b16", by_warp<load_matrices<true>>},

    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", by_warp<multiply<Bf16>>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", by_warp<multiply<F16>>},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", by_warp<multiply<Tf32>>},
    {"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", by_warp<multiply<E4m3>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", by_warp<multiply<Bytes>>},

    {"wgmma.mma_async.sync.aligned.m64n+([0-9])k16.f32.bf16.bf16", by_warp<start_product<Bf16>>},
    {"wgmma.mma_async.sync.aligned.m64n+([0-9])k16.f32.f16.f16", by_warp<start_product<F16>>},
    {"wgmma.mma_async.sync.aligned.m64n+([0-9])k8.f32.tf32.tf32", by_warp<start_product<Tf32>>},
    {"wgmma.mma_async.sync.aligned.m64n+([0-9])k32.f32.e4m3.e4m3", by_warp<start_product<E4m3>>},
    {"wgmma.mma_async.sync.aligned.m64n+([0-9])k32.s32.u8.s8", by_warp<start_product<Bytes>>},
    {"wgmma.commit_group.sync.aligned", [](Call &) { this_thread().products.commit(); }},
    {"wgmma.wait_group.sync.aligned", await_products},
};

}  // namespace

const std::span<const Definition> matrix_instructions = definitions;

}  // namespace shim
