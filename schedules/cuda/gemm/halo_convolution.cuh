// A convolution whose groups have few channels. A block brings a tile of the image to shared memory
// once, with the halo that its windows reach, where an implicit GEMM would bring it for each tap.
//
// The depth is the pieces of 16 bytes of each tap in turn. `ldmatrix` takes an address for each row
// and piece, so strides and dilations cost nothing, and no group's channels meet another's filters.

template <typename Problem>
struct HaloConvolution {
  using Type = typename Problem::Type;
  using Element = typename Type::Element;

  static constexpr int piece_lanes = 16 / sizeof(Element);
  static constexpr int run_pieces = Problem::channels / piece_lanes;
  static constexpr int depth_pieces =
      Problem::taps_x * Problem::taps_y * Problem::taps_z * run_pieces;
  static constexpr int steps = (depth_pieces + 1) / 2;
  static constexpr int filters = Problem::tile_columns;
  static constexpr int squares = Problem::warp_rows / 16;
  static constexpr int strips = (Problem::tile_rows + Problem::warp_rows - 1) / Problem::warp_rows;
  static constexpr int last_squares = (Problem::tile_rows - 1) % Problem::warp_rows / 16 + 1;
  // A tile lies in one slice of a volume, and its halo has the slices that its taps see.
  static constexpr int slice_pixels = Problem::halo_x * Problem::halo_y;
  static constexpr int halo_pixels = slice_pixels * Problem::taps_z;
  static constexpr int pixel_pieces = Problem::tile_groups * run_pieces;

  // Pitches of an odd number of pieces spread the rows of a square over the banks.
  static constexpr int pixel_pitch = (pixel_pieces | 1) * 16;
  static constexpr int filter_pitch = (2 * steps + 1) * 16;
  static constexpr int result_pitch = filters + 8;
  static constexpr int image_offset = Problem::tile_groups * filters * filter_pitch;
  static constexpr int slab_offset = image_offset + halo_pixels * pixel_pitch;
  static_assert(Problem::shared_bytes >= slab_offset + Problem::threads / 2 * result_pitch * 4);

  const Problem &problem;
  const int lane = threadIdx.x % 32;
  int first_group = 0;
  int first_x = 0;
  int first_y = 0;
  u32 image = 0;  // or slice

  FRIT_INLINE explicit HaloConvolution(const Problem &given) : problem(given) {
    const u32 deep = problem.batches() / Problem::tile_groups;
    const u32 across = (problem.places_x() + Problem::tile_x - 1) / Problem::tile_x;
    const u32 down = (problem.places_y() + Problem::tile_y - 1) / Problem::tile_y;
    first_group = blockIdx.x % deep * Problem::tile_groups;
    first_x = blockIdx.x / deep % across * Problem::tile_x;
    first_y = blockIdx.x / deep / across % down * Problem::tile_y;
    image = blockIdx.x / deep / across / down;
  }

  FRIT_INLINE void fetch_filters() const {
    fill_tile<Element, Problem::threads, Problem::tile_groups * filters, 2 * steps * piece_lanes,
              piece_lanes>(frit_shared, [&](Element *destination, int row, int piece) {
      if (piece < depth_pieces) {
        problem.copy_right(destination, piece, row % filters, first_group + row / filters);
      }
      return piece < depth_pieces;
    });
  }

  // Of the block's first channel at a pixel of the halo. In the padding it is any that can be read.
  FRIT_INLINE const Element *source_of(u32 pixel, bool &is_inside) const {
    const u32 slice = Problem::taps_z == 1 ? 0 : pixel / slice_pixels;
    const u32 x = first_x * Problem::stride_x - problem.before_x() + pixel % Problem::halo_x;
    const u32 y = first_y * Problem::stride_y - problem.before_y() + pixel / Problem::halo_x -
                  slice * Problem::halo_y;
    const u32 z = image % problem.places_z() * Problem::stride_z - problem.before_z() +
                  slice * Problem::dilation_z;
    is_inside = x < problem.extent_x() && y < problem.extent_y() && z < problem.extent_z();
    const u32 place =
        is_inside ? x * problem.step_x() + y * problem.step_y() + z * problem.step_z() : 0;
    return problem.image(0) + (image / problem.places_z() * problem.image_stride() +
                               first_group * Problem::channels * problem.channel_step() + place);
  }

  FRIT_INLINE void fetch_image() const {
    for_each_piece<Problem::threads, halo_pixels, pixel_pieces>([&](u32 pixel, int piece) {
      bool is_inside = false;
      const Element *channels = source_of(pixel, is_inside);
      frit_copy_async(frit_shared + image_offset + pixel * pixel_pitch + piece * 16,
                      channels + piece * piece_lanes, is_inside);
    });
  }

  // Neighbouring threads take neighbouring pixels, and each has several pieces on their way.
  FRIT_INLINE void gather_planes() const {
    constexpr int together = pixel_pieces % 4 == 0   ? 4
                             : pixel_pieces % 3 == 0 ? 3
                             : pixel_pieces % 2 == 0 ? 2
                                                     : 1;
    constexpr int lanes = together * piece_lanes;
    for_each_piece<Problem::threads, pixel_pieces / together, halo_pixels>([&](int part,
                                                                               u32 pixel) {
      bool is_inside = false;
      const Element *channels = source_of(pixel, is_inside) + part * lanes * problem.channel_step();
      FritVector<Element, lanes> gathered;
#pragma unroll
      for (int channel = 0; channel < lanes; ++channel) {
        gathered.lane[channel] = is_inside ? channels[channel * problem.channel_step()] : 0;
      }
      auto *destination = frit_shared + image_offset + pixel * pixel_pitch;
      frit_store<lanes>(reinterpret_cast<Element *>(destination), part * lanes, true, gathered);
    });
  }

  // From a window's first piece, in bytes.
  static FRIT_INLINE int offset_of(int piece) {
    const int tap = piece / run_pieces;
    const int line = tap / Problem::taps_x;
    const int pixel = line / Problem::taps_y * slice_pixels +
                      line % Problem::taps_y * Problem::dilation_y * Problem::halo_x +
                      tap % Problem::taps_x * Problem::dilation_x;
    return pixel * pixel_pitch + piece % run_pieces * 16;
  }

  template <int count>
  FRIT_INLINE void multiply(float (&sums)[count][filters / 8][4], int group, int first) const {
    u32 windows[count];
#pragma unroll
    for (int square = 0; square < count; ++square) {
      const u32 pixel = frit_min(first + square * 16 + lane % 16, Problem::tile_rows - 1);
      const u32 corner = pixel / Problem::tile_x * Problem::stride_y * Problem::halo_x +
                         pixel % Problem::tile_x * Problem::stride_x;
      windows[square] = shared_address(frit_shared) + image_offset + corner * pixel_pitch +
                        group * run_pieces * 16;
    }
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      u32 right[(filters + 15) / 16][4];
#pragma unroll
      for (int column = 0; column < filters; column += 16) {
        const int row = group * filters + frit_min(column + lane % 16, filters - 1);
        load_square<Type>(right[column / 16], shared_address(frit_shared) + row * filter_pitch +
                                                  step * 32 + lane / 16 * 16);
      }
      // A last piece by itself is paired with the zeros that follow the first filter.
      const bool is_past = lane >= 16 && 2 * step + 1 == depth_pieces;
      const int offset = lane < 16 ? offset_of(2 * step) : offset_of(2 * step + 1);
#pragma unroll
      for (int square = 0; square < count; ++square) {
        u32 left[4];
        load_square<Type>(left, is_past ? shared_address(frit_shared) + depth_pieces * 16
                                        : windows[square] + offset);
#pragma unroll
        for (int eighth = 0; eighth < filters / 8; ++eighth) {
          const u32(&pair)[4] = right[eighth / 2];
          Type::multiply(sums[square][eighth], left, pair[eighth % 2], pair[eighth % 2 + 2]);
        }
      }
    }
  }

  // Past the last row for a pixel that the result does not have.
  FRIT_INLINE int row_of(u32 pixel) const {
    const int x = first_x + pixel % Problem::tile_x;
    const int y = first_y + pixel / Problem::tile_x;
    return pixel < Problem::tile_rows && x < problem.places_x() && y < problem.places_y()
               ? (static_cast<int>(image) * problem.places_y() + y) * problem.places_x() + x
               : problem.rows();
  }

  FRIT_INLINE void finish(const float (&sums)[filters / 8][4], int group, int first) const {
    constexpr int pieces = filters / Problem::result_lanes;
    auto *slab =
        reinterpret_cast<float *>(frit_shared + slab_offset) + threadIdx.x / 32 * 16 * result_pitch;
    __syncwarp();
    spill_sums(sums, slab, result_pitch);
    __syncwarp();
#pragma unroll(pieces <= 8 ? (pieces + 1) / 2 : 1)
    for (int round = 0; round < (pieces + 1) / 2; ++round) {
      const u32 place = round * 32 + lane;
      const int piece = place % pieces;
      const int row = place < 16 * pieces ? row_of(first + place / pieces) : problem.rows();
      finish_piece(problem, slab + place / pieces * result_pitch + piece * Problem::result_lanes,
                   fetch_extras(problem, piece, row, first_group + group), piece, row,
                   first_group + group);
    }
  }

  template <int count>
  FRIT_INLINE void make_strip(int group, int first) const {
    float sums[count][filters / 8][4] = {};
    multiply(sums, group, first);
#pragma unroll
    for (int square = 0; square < count; ++square) {
      finish(sums[square], group, first + square * 16);
    }
  }

  FRIT_INLINE void run() const {
    if constexpr (Problem::is_right_fixed) {
      fetch_filters();
    }
    frit_await_earlier_kernels();
    if constexpr (!Problem::is_right_fixed) {
      fetch_filters();
    }
    Problem::is_planar ? gather_planes() : fetch_image();
    commit_copies();
    await_copies<0>();
#pragma unroll 1
    for (u32 task = threadIdx.x / 32; task < strips * Problem::tile_groups;
         task += Problem::threads / 32) {
      const int group = task % Problem::tile_groups;
      const int first = task / Problem::tile_groups * Problem::warp_rows;
      first + Problem::warp_rows <= Problem::tile_rows || last_squares == squares
          ? make_strip<squares>(group, first)
          : make_strip<last_squares>(group, first);
    }
  }
};
