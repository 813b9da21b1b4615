// What the sm_90a templates share: TMA, its barriers, and `wgmma`.
//
// An operand lies in shared memory as panels: rows of 128 bytes, which TMA swizzles and the tensor
// cores unswizzle. Four warps, a warpgroup, multiply 64 rows at a time.

constexpr int panel_row_bytes = 128;
constexpr int warpgroup_threads = 128;

// The swizzle is of address bits, so a panel starts where its pattern does.
extern __shared__ __align__(1024) u8 panels[];

// The driver's description of an operand, which the runtime passes by value.
struct alignas(64) TensorMap {
  u8 opaque[128];
};

// Printed for each width, since an instruction spells out its registers. `multiply` adds to `sums`,
// or with `adds` false replaces them, a product over 32 bytes of depth.
template <int columns>
struct Wgmma;

// Slots of shared memory that TMA fills and warps drain, each in turn. A turn counts up
// for ever, and stands for a slot and a lap.
template <int slots>
struct Ring {
  u32 barriers;  // for each slot, one that says it is full and one that says it is empty

  static constexpr int barrier_bytes = slots * 16;

  static FRIT_INLINE u32 slot_of(u32 turn) { return turn % slots; }
  FRIT_INLINE u32 full(u32 turn) const { return barriers + slot_of(turn) * 16; }
  FRIT_INLINE u32 empty(u32 turn) const { return full(turn) + 8; }

  FRIT_INLINE void open(int draining_warps) const {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(full(slot)));
      asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(empty(slot)),
                   "r"(draining_warps));
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  // Waits for the slot, which is full once `bytes` have been copied to it.
  FRIT_INLINE void claim(u32 turn, int bytes) const {
    await_lap(empty(turn), turn / slots + 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(full(turn)),
                 "r"(bytes)
                 : "memory");
  }

  FRIT_INLINE void await(u32 turn) const { await_lap(full(turn), turn / slots); }

  FRIT_INLINE void await_release(u32 turn) const { await_lap(empty(turn), turn / slots); }

  FRIT_INLINE void release(u32 turn) const {
    if (threadIdx.x % 32 == 0) {
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(empty(turn)) : "memory");
    }
  }

  // Says so to both blocks of a pair, as each fills a part of the other's slot.
  FRIT_INLINE void release_in_pair(u32 turn) const {
    if (threadIdx.x % 32 < 2) {
      asm volatile(
          "{ .reg .u32 barrier; mapa.shared::cluster.u32 barrier, %0, %1;"
          "mbarrier.arrive.shared::cluster.b64 _, [barrier]; }" ::"r"(empty(turn)),
          "r"(threadIdx.x % 32)
          : "memory");
    }
  }

  static FRIT_INLINE void await_lap(u32 barrier, u32 lap) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(barrier),
        "r"(lap % 2)
        : "memory");
  }
};

FRIT_INLINE void prefetch_map(const TensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Starts copying the panel at `element` of `row` of the matrix at `origin`. Whatever lies outside
// the matrix comes as zeros.
FRIT_INLINE void copy_panel(u32 panel, const TensorMap &map, u32 full, int element, int row,
                            int origin) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(panel),
      "l"(&map), "r"(full), "r"(element), "r"(row), "r"(origin)
      : "memory");
}

// As `copy_panel`, to the same place in both blocks of a pair.
FRIT_INLINE void copy_panel_to_pair(u32 panel, const TensorMap &map, u32 full, int element, int row,
                                    int origin) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(panel),
      "l"(&map), "r"(full), "r"(element), "r"(row), "r"(origin), "h"(u16{3})
      : "memory");
}

FRIT_INLINE void prefetch_panel(const TensorMap &map, int element, int row, int origin) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(element), "r"(row), "r"(origin));
}

// As `copy_panel`, with a row for what each window, from the one at (x, y) on, sees at one tap.
FRIT_INLINE void copy_patches(u32 panel, const TensorMap &map, u32 full, int channel, int x, int y,
                              int image, u16 tap_x, u16 tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(panel),
      "l"(&map), "r"(full), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// The same with a third axis.
FRIT_INLINE void copy_patches(u32 panel, const TensorMap &map, u32 full, int channel, int x, int y,
                              int z, int image, u16 tap_x, u16 tap_y, u16 tap_z) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(panel),
      "l"(&map), "r"(full), "r"(channel), "r"(x), "r"(y), "r"(z), "r"(image), "h"(tap_x),
      "h"(tap_y), "h"(tap_z)
      : "memory");
}

// An operand of `wgmma` that starts at `address`. A transposed one, whose rows are steps of the
// depth, goes on `panel_bytes` further after each 64 columns.
FRIT_INLINE u64 panel_operand(u32 address, int panel_bytes = 16) {
  constexpr u64 swizzled = u64{1} << 62;
  constexpr u64 eight_rows = u64{8 * panel_row_bytes / 16} << 32;
  return swizzled | eight_rows | (panel_bytes / 16 << 16 | (address & 0x3ffff) / 16);
}

// The same operand, `bytes` further on.
FRIT_INLINE u64 advanced(u64 operand, int bytes) {
  return operand >> 32 << 32 | (static_cast<u32>(operand) + bytes / 16);
}

// Keeps the compiler from moving a use of these registers across the instructions below.
template <int eighths>
FRIT_INLINE void pin(float (&sums)[eighths][4]) {
#pragma unroll
  for (float (&sum)[4] : sums) {
    asm volatile("" : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])::"memory");
  }
}

template <int count>
FRIT_INLINE void pin(u32 (&operands)[count][4]) {
#pragma unroll
  for (u32(&parts)[4] : operands) {
    asm volatile("" : "+r"(parts[0]), "+r"(parts[1]), "+r"(parts[2]), "+r"(parts[3])::"memory");
  }
}

FRIT_INLINE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

FRIT_INLINE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
FRIT_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// Two warpgroups take turns at the tensor cores, so that each does its other work meanwhile.
FRIT_INLINE void await_turn(int warpgroup) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup) : "memory");
}

FRIT_INLINE void pass_turn(int warpgroup) {
  asm volatile("bar.arrive %0, 256;" ::"r"(2 - warpgroup) : "memory");
}

// Runs `consume(warpgroup)` on the first warpgroups, `produce` on one thread after them, and
// `assist` on any warps after that one's. A whole warpgroup of those gives its registers away.
template <typename Problem, typename Produce, typename Consume, typename Assist>
FRIT_INLINE void specialise_warps(Produce produce, Consume consume, Assist assist) {
  constexpr int consumers = Problem::consumers;
  constexpr bool moves_registers = Problem::threads % warpgroup_threads == 0;
  // The shuffle tells the compiler that a warp agrees, so addresses stay in uniform registers.
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / warpgroup_threads, 0);
  if (warpgroup == consumers) {
    if constexpr (moves_registers) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(consumers > 2 ? 32 : 40));
    }
    if (threadIdx.x == consumers * warpgroup_threads) {
      produce();
    } else if (threadIdx.x % warpgroup_threads >= 32) {
      assist();
    }
  } else {
    if constexpr (moves_registers) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(consumers > 2   ? 160
                                                               : consumers > 1 ? 232
                                                                               : 216));
    }
    consume(warpgroup);
  }
}
