// A matmul or a convolution on sm_90a. One thread has TMA fill a ring of stages, and
// warpgroups multiply what it brings. A block stays, and makes one tile after another.
//
// Warpgroups either share each tile, or two take tiles in turn so that one's epilogue hides behind
// the other's products. With few tiles, a cluster of blocks splits the depth of each. With many,
// a pair of blocks takes two that have the same columns, and each copies half of those for both.

template <typename Problem>
struct HopperGemm {
  using Sum = typename Problem::Type::Sum;

  static constexpr int element_bytes = sizeof(typename Problem::Type::Element);
  static constexpr bool is_split = Problem::Type::is_split;
  static constexpr int tile_rows = Problem::tile_rows;
  static constexpr int tile_columns = Problem::tile_columns;
  static constexpr int stages = Problem::stages;
  static constexpr int splits = Problem::splits;
  static constexpr int pair = Problem::is_paired ? 2 : 1;
  static constexpr int teams = Problem::teams;
  static constexpr int team_size = Problem::consumers / teams;
  static constexpr int squares = tile_rows / team_size / 64;
  // With fewer rows than a tile, the rest of its sums are of whatever follows, and are dropped.
  static constexpr int left_bytes = Problem::left_rows * panel_row_bytes;
  static constexpr int right_bytes = tile_columns * panel_row_bytes;
  static constexpr int stage_bytes = left_bytes + right_bytes * (is_split ? 2 : 1);
  static constexpr int square_bytes = 64 * panel_row_bytes;
  static constexpr int result_bytes =
      splits > 1 ? 64 * (tile_columns + 8) * 4 : Problem::consumers * 4 * slab_bytes;
  static_assert(Problem::shared_bytes >= stages * stage_bytes + result_bytes +
                                             Ring<stages>::barrier_bytes * (is_split ? 2 : 1));

  struct Tile {
    int row;
    int column;
    int batch;
  };

  const Problem &problem;
  const Ring<stages> ring = {shared_address(panels) + stages * stage_bytes + result_bytes};
  const Ring<stages> low_parts = {ring.barriers + Ring<stages>::barrier_bytes};
  const u32 across = (problem.columns() + tile_columns - 1) / tile_columns;
  const u32 down = (problem.rows() + pair * tile_rows - 1) / (pair * tile_rows);
  const u32 tiles = across * down * problem.batches();
  const u32 first_tile = blockIdx.x / (splits * pair);
  const u32 tile_stride = gridDim.x / (splits * pair);
  // The first blocks of a cluster take a step each of what is left over.
  const int spare_steps = problem.steps() % splits;
  const int rank = blockIdx.x % splits;
  const int steps = problem.steps() / splits + (spare_steps > 0 && rank < spare_steps ? 1 : 0);
  const int first_step =
      rank * (problem.steps() / splits) + (spare_steps > 0 ? frit_min(rank, spare_steps) : 0);

  FRIT_INLINE explicit HopperGemm(const Problem &given) : problem(given) {}

  // Tiles run down bands of rows, so that those in flight share their operands in the cache.
  FRIT_INLINE Tile tile_at(u32 index) const {
    constexpr u32 band = Problem::keeps_right ? 1 : 16 / pair;
    const u32 within = index % (across * down);
    const u32 top = within / (band * across) * band;
    const u32 height = frit_min(band, down - top);
    const u32 rest = within - top * across;
    return {static_cast<int>(((top + rest % height) * pair + blockIdx.x % pair) * tile_rows),
            static_cast<int>(rest / height * tile_columns),
            static_cast<int>(index / (across * down))};
  }

  static FRIT_INLINE u32 stage_of(u32 turn) {
    return shared_address(panels) + Ring<stages>::slot_of(turn) * stage_bytes;
  }

  // A convolution's steps run over the channels of each tap in turn. A matmul has one tap.
  FRIT_INLINE u32 tap_of(int step) const {
    return Problem::taps == 1 ? 0 : static_cast<u32>(step) / (problem.steps() / Problem::taps);
  }

  FRIT_INLINE int element_of(int step) const {
    return (step - tap_of(step) * (problem.steps() / Problem::taps)) * Problem::step_depth;
  }

  // With groups and no `group_step`, the third axis is the batch, and each group is an image.
  FRIT_INLINE void copy_window(const Tile &tile, int step, u32 turn) const {
    const u32 line = static_cast<u32>(tile.row) / problem.places_x();
    const u32 plane = line / problem.places_y();
    const int x = (tile.row - line * problem.places_x()) * Problem::stride_x - Problem::before_x;
    const int y = (line - plane * problem.places_y()) * Problem::stride_y - Problem::before_y;
    const u32 tap_line = tap_of(step) / Problem::taps_x;
    const u16 tap_x = tap_of(step) % Problem::taps_x * Problem::dilation_x;
    if constexpr (Problem::window_axes == 2) {
      copy_patches(stage_of(turn), problem.left_map, ring.full(turn), element_of(step), x, y, plane,
                   tap_x, tap_line * Problem::dilation_y);
    } else {
      const u32 image = plane / problem.places_z();
      const int z = (plane - image * problem.places_z()) * Problem::stride_z - Problem::before_z;
      copy_patches(stage_of(turn), problem.left_map, ring.full(turn),
                   element_of(step) + tile.batch * Problem::group_step, x, y, z,
                   image + (Problem::group_step == 0 ? tile.batch : 0), tap_x,
                   tap_line % Problem::taps_y * Problem::dilation_y,
                   tap_line / Problem::taps_y * Problem::dilation_z);
    }
  }

  FRIT_INLINE void copy_left(const Tile &tile, int step, u32 turn) const {
    if constexpr (Problem::window_axes > 0) {
      copy_window(tile, step, turn);
    } else if constexpr (Problem::is_left_transposed) {
#pragma unroll
      for (int row = 0; row < tile_rows; row += 64) {
        copy_panel(stage_of(turn) + row * panel_row_bytes, problem.left_map, ring.full(turn),
                   tile.row + row, element_of(step), problem.left_origin(tile.batch));
      }
    } else {
      copy_panel(stage_of(turn), problem.left_map, ring.full(turn), element_of(step), tile.row,
                 problem.left_origin(tile.batch));
    }
  }

  FRIT_INLINE int right_origin(int batch) const {
    if constexpr (Problem::is_right_picked) {
      return problem.right_row(0, batch) / (16 / element_bytes);
    } else {
      return problem.right_origin(batch);
    }
  }

  // Calls `visit(offset, element, row, origin)` for each panel of a step's right operand.
  template <typename Visit>
  FRIT_INLINE void for_right_panels(const Tile &tile, int step, Visit visit) const {
    const int origin = right_origin(tile.batch) + tap_of(step) * problem.tap_origin();
    const int first = blockIdx.x % pair * (tile_columns / pair);
    if constexpr (Problem::is_right_transposed) {
#pragma unroll
      for (int column = 0; column < tile_columns / pair; column += 64) {
        visit((first + column) * panel_row_bytes, tile.column + first + column, element_of(step),
              origin);
      }
    } else {
      visit(first * panel_row_bytes, element_of(step), tile.column + first, origin);
    }
  }

  // Of a right operand whose depth is the pixels of images.
  FRIT_INLINE void copy_pixels(u32 panel, u32 full, int channel, u32 pixel) const {
    const u32 line = pixel / problem.pixels_x();
    const u32 plane = line / problem.pixels_y();
    const int x = pixel % problem.pixels_x();
    const int y = line % problem.pixels_y();
    if constexpr (Problem::pixel_axes == 2) {
      copy_patches(panel, problem.right_map, full, channel, x, y, plane, 0, 0);
    } else {
      copy_patches(panel, problem.right_map, full, channel, x, y, plane % problem.pixels_z(),
                   plane / problem.pixels_z(), 0, 0, 0);
    }
  }

  FRIT_INLINE void copy_right(const Tile &tile, int step, u32 turn) const {
    ring.claim(turn, left_bytes + right_bytes);
    for_right_panels(tile, step, [&](int offset, int element, int row, int origin) {
      const u32 panel = stage_of(turn) + left_bytes + offset;
      if constexpr (Problem::pixel_axes > 0) {
        copy_pixels(panel, ring.full(turn), origin + element, row);
      } else {
        (pair > 1 ? copy_panel_to_pair : copy_panel)(panel, problem.right_map, ring.full(turn),
                                                     element, row, origin);
      }
    });
  }

  // Weights need not wait for the kernel before. Gives the number of stages that now have theirs.
  FRIT_INLINE u32 copy_weights_early() const {
    if constexpr (!Problem::is_right_fixed) {
      return 0;
    }
    const Tile tile = tile_at(first_tile);
    const int early = frit_min(steps, stages);
    for (int step = 0; step < early; ++step) {
      copy_right(tile, first_step + step, step);
    }
    for (int step = early; tile.row == 0 && step < frit_min(steps, Problem::prefetched); ++step) {
      for_right_panels(tile, first_step + step, [&](int, int element, int row, int origin) {
        prefetch_panel(problem.right_map, element, row, origin);
      });
    }
    return early;
  }

  FRIT_INLINE void produce() const {
    const u32 early = copy_weights_early();
    frit_await_earlier_kernels();
    // A slot then always has the same step of the same columns.
    const bool keeps_columns = Problem::keeps_right && tile_stride % across == 0;
    u32 turn = 0;
    for (u32 index = first_tile; index < tiles; index += tile_stride) {
      const Tile tile = tile_at(index);
#pragma unroll 1
      for (int step = first_step; step < first_step + steps; ++step, ++turn) {
        if (keeps_columns && turn >= stages) {
          ring.claim(turn, left_bytes);
        } else if (turn >= early) {
          copy_right(tile, step, turn);
        }
        copy_left(tile, step, turn);
      }
    }
  }

  FRIT_INLINE void multiply(Sum (&sums)[squares][tile_columns / 8][4], u32 turn, int member,
                            bool adds) const {
    constexpr bool is_transposed = Problem::is_right_transposed;
    constexpr bool is_left_transposed = Problem::is_left_transposed;
    const u64 left = panel_operand(stage_of(turn) + member * squares * square_bytes,
                                   is_left_transposed ? square_bytes : 16);
    const u64 right = panel_operand(stage_of(turn) + left_bytes, is_transposed ? square_bytes : 16);
    ring.await(turn);
    begin_products();
#pragma unroll
    for (int k = 0; k < Problem::step_depth; k += mma_depth_bytes / element_bytes) {
#pragma unroll
      for (int square = 0; square < squares; ++square) {
        Wgmma<tile_columns>::template multiply<is_transposed, is_left_transposed>(
            sums[square],
            advanced(left, square * square_bytes +
                               k * (is_left_transposed ? panel_row_bytes : element_bytes)),
            advanced(right, k * (is_transposed ? panel_row_bytes : element_bytes)), adds || k > 0);
      }
    }
    commit_products();
  }

  FRIT_INLINE auto start_epilogue(const Tile &tile, int member) const {
    u8 *memory = panels + stages * stage_bytes;
    const int row = tile.row + member * squares * 64 + threadIdx.x / 32 % 4 * 16;
    if constexpr (splits > 1) {
      return ClusterEpilogue<Problem, tile_columns>(problem, memory, row, tile.column, tile.batch);
    } else {
      return WarpEpilogue<Problem, squares, tile_columns>(problem, memory, row, tile.column,
                                                          tile.batch);
    }
  }

  FRIT_INLINE void release(u32 turn) const {
    pair > 1 ? ring.release_in_pair(turn) : ring.release(turn);
  }

  // Tensor cores round their sums toward zero, so each step's are added to the rest outside them.
  FRIT_INLINE void accumulate_split(float (&sums)[tile_columns / 8][4], u32 turn,
                                    int member) const {
    float part[tile_columns / 8][4];
#pragma unroll
    for (int index = 0; index < tile_columns / 2; ++index) {
      sums[index / 4][index % 4] = 0;
    }
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ++turn) {
      ring.await(turn);
      SplitRows<Problem::step_depth> rows(stage_of(turn) + member * square_bytes);
      low_parts.await_release(turn);
      rows.multiply(part, stage_of(turn) + left_bytes);
      release(turn);
#pragma unroll
      for (int index = 0; index < tile_columns / 2; ++index) {
        sums[index / 4][index % 4] += part[index / 4][index % 4];
      }
    }
  }

  FRIT_INLINE void split_right() const {
    const u32 turns = (tiles - first_tile + tile_stride - 1) / tile_stride * steps;
    for (u32 turn = 0; is_split && turn < turns; ++turn) {
      ring.await(turn);
      write_low_parts<right_bytes>(panels + ring.slot_of(turn) * stage_bytes + left_bytes);
      low_parts.release(turn);
    }
  }

  FRIT_INLINE void consume(int warpgroup) const {
    const int team = warpgroup / team_size;
    const int member = warpgroup % team_size;
    frit_await_earlier_kernels();
    for (u32 count = team; first_tile + count * tile_stride < tiles; count += teams) {
      const u32 index = first_tile + count * tile_stride;
      auto epilogue = start_epilogue(tile_at(index), member);
      if (teams > 1 && count > 0) {
        await_turn(team);
      }
      Sum sums[squares][tile_columns / 8][4];
      if constexpr (is_split) {
        accumulate_split(sums[0], count * steps, member);
      } else {
        u32 turn = count * steps;
#pragma unroll 1
        for (int step = 0; step < steps; ++step, ++turn) {
          multiply(sums, turn, member, step > 0);
          await_products<1>();
          if (step > 0) {
            release(turn - 1);
          }
        }
        if (teams > 1 && index + tile_stride < tiles) {
          pass_turn(team);
        }
        await_products<0>();
        release(turn - 1);
#pragma unroll
        for (auto &square : sums) {
          pin(square);
        }
      }
      epilogue.finish(sums);
    }
    if constexpr (pair > 1) {
      synchronize_cluster();  // The other block may yet release a slot of this one's.
    }
  }

  FRIT_INLINE void run() const {
    if (threadIdx.x == Problem::consumers * warpgroup_threads) {
      prefetch_map(problem.left_map);
      prefetch_map(problem.right_map);
      ring.open(team_size * 4 * pair);
      if constexpr (is_split) {
        low_parts.open(splitting_warps);
      }
    }
    // A block may be sent nothing until it has started.
    splits *pair > 1 ? synchronize_cluster() : __syncthreads();
    specialise_warps<Problem>([&] { produce(); }, [&](int group) { consume(group); },
                              [&] { split_right(); });
  }
};
