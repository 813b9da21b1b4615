#include <functional>
#include <ranges>

#include "generators/arithmetic.h"
#include "generators/contraction.h"
#include "generators/strict.h"
#include "generators/windows.h"
#include "schedules/cpu/gemm/winograd.h"

namespace frit {
namespace {

// Element `index` of the matrix's product with a vector.
Expr times(const Winograd::Matrix &matrix, const Expr &index,
           const std::function<Expr(int)> &vector) {
  std::vector<Expr> rows;
  for (const std::vector<double> &row : matrix) {
    Expr sum = 0.0F;
    for (int column = static_cast<int>(row.size()); column-- > 0;) {
      sum = row[column] == 0 ? sum : sum + vector(column) * static_cast<float>(row[column]);
    }
    rows.push_back(sum);
  }
  return Halide::mux(index, rows);
}

std::vector<Expr> values_of(const Halide::FuncRef &element) {
  return element.size() == 1 ? std::vector<Expr>{element} : Halide::Tuple(element).as_vector();
}

// The greatest of each of `sizes` over their reduction domain.
void define_greatest(const Func &func, const std::vector<Var> &axes, std::vector<Expr> sizes) {
  func(axes) = Halide::Tuple(std::vector<Expr>(sizes.size(), Halide::cast<uint32_t>(0)));
  const std::vector<Expr> so_far = values_of(func(axes));
  for (size_t index = 0; index < sizes.size(); ++index) {
    sizes[index] = Halide::max(so_far[index], sizes[index]);
  }
  func(axes) = Halide::Tuple(sizes);
}

// A convolution's tiles, a block of them at a time.
struct WinogradTiles {
  Func patches;  // (channel, x, y, tile, block), of as many points a side as the algorithm has
  Expr count;    // in the block that `Var::implicit(2)` stands for
  Expr channels;
};

// Gives mended(filter, x, y, tile, block), of `filters` (filter, k) in the rows that `Winograd`
// lists.
//
// "half_spread" and "spread" transform the patches, one axis and then the other. The roles of
// `contract` multiply them at each point, and "half_gathered" and "mended" transform back. That
// would carry a NaN or a huge pixel to outputs that do not see it, so a tile that has one, which
// "peaks" and "peak" find, is summed "direct".
class TileConvolver {
 public:
  TileConvolver(const Winograd &winograd, WinogradTiles tiles, Func filters)
      : winograd_(winograd), tiles_(std::move(tiles)), filters_(std::move(filters)) {}

  Func convolve(const Expr &columns, const Summation &summation) const {
    const Func spread = spread_patches();
    Func at_points;
    at_points(filter_, channel_, x_, y_, block_) = filter_at(channel_, x_, y_);
    const Func product =
        contract(spread, at_points, tiles_.count, columns, tiles_.channels, summation);

    Func half("half_gathered");
    half(filter_, x_, y_, tile_, block_) =
        times(winograd_.gather, x_, [&](int x) { return product(filter_, tile_, x, y_, block_); });
    const Expr gathered =
        times(winograd_.gather, y_, [&](int y) { return half(filter_, x_, y, tile_, block_); });
    Func mended("mended");
    mended(filter_, x_, y_, tile_, block_) = select(
        is_ordinary(spread), optimization_barrier(gathered), optimization_barrier(direct(columns)));
    return mended;
  }

 private:
  Expr filter_at(const Expr &channel, const Expr &x, const Expr &y) const {
    return filters_(filter_, (y * winograd_.points() + x) * tiles_.channels + channel);
  }

  Func spread_patches() const {
    Func half("half_spread");
    half(channel_, x_, y_, tile_, block_) = times(winograd_.spread, x_, [&](int x) {
      return tiles_.patches(channel_, x, y_, tile_, block_);
    });
    Func spread("spread");
    spread(channel_, tile_, x_, y_, block_) =
        times(winograd_.spread, y_, [&](int y) { return half(channel_, x_, y, tile_, block_); });
    return spread;
  }

  // Rounding in the transforms gives each output an error in proportion to the whole patch. So no
  // part of that may be far above four pairs of inner pixels, of which each window has one. Tiles
  // of two are spared, as each of their outputs is made of its own window alone.
  //
  // Every element of a patch reaches one of its four corner points. The bits of a magnitude order
  // as it does, with NaN above all.
  Expr is_ordinary(const Func &spread) const {
    constexpr int lanes = 16;
    const int last = winograd_.points() - 1;
    const RDom run(0, tiles_.channels / lanes);
    const Expr channel = run * lanes + channel_;
    const auto size_of = [](const Expr &value) { return strict::bits(strict::magnitude(value)); };
    std::vector<Expr> sizes = {Halide::cast<uint32_t>(0)};
    for (const auto &[x, y] : {std::pair{0, 0}, {0, last}, {last, 0}, {last, last}}) {
      sizes[0] = Halide::max(sizes[0],
                             size_of(optimization_barrier(spread(channel, tile_, x, y, block_))));
    }
    if (winograd_.outputs() == 4) {
      for (const auto &[x, y] : {std::pair{2, 2}, {2, 3}, {3, 2}, {3, 3}}) {
        sizes.push_back(
            Halide::max(size_of(tiles_.patches(channel, x, y, tile_, block_)),
                        size_of(tiles_.patches(channel, 3 * x - 5, 3 * y - 5, tile_, block_))));
      }
    }
    Func peaks("peaks");
    define_greatest(peaks, {channel_, tile_, block_}, sizes);
    Func peak("peak");
    define_greatest(peak, {tile_, block_}, values_of(peaks(RDom(0, lanes), tile_, block_)));

    constexpr int exponent_step = 1 << 23;
    constexpr int most_doublings = 8;
    const std::vector<Expr> greatest = values_of(peak(tile_, block_));
    Expr limit = strict::bits(filters_(0, winograd_.limit_row() * tiles_.channels));
    for (const Expr &inner : greatest | std::views::drop(1)) {
      limit = Halide::min(limit, inner + most_doublings * exponent_step);
    }
    return greatest[0] < limit;
  }

  Expr direct(const Expr &columns) const {
    Func pixels("direct_pixels");
    pixels(channel_, x_, y_, tile_, block_) = tiles_.patches(channel_, x_, y_, tile_, block_);
    const Expr row = winograd_.first_tap_row() + y_ * Winograd::window + x_;
    Func taps("direct_taps");
    taps(filter_, channel_, x_, y_) =
        filters_(within(filter_, columns), row * tiles_.channels + channel_);

    const RDom step(0, Winograd::window, 0, Winograd::window, 0, tiles_.channels);
    Func sum("direct");
    sum(filter_, x_, y_, tile_, block_) = 0.0F;
    sum(filter_, x_, y_, tile_, block_) =
        multiply_add(sum(filter_, x_, y_, tile_, block_),
                     pixels(step.z, x_ + step.x, y_ + step.y, tile_, block_),
                     taps(filter_, step.z, step.x, step.y));
    return sum(filter_, x_, y_, tile_, block_);
  }

  const Winograd &winograd_;
  WinogradTiles tiles_;
  Func filters_;
  Var channel_{"channel"};
  Var filter_{"filter"};
  Var x_{"x"};
  Var y_{"y"};
  Var tile_{"tile"};
  Var block_{"block"};
};

}  // namespace

class WinogradConvolution : public ConvolutionLayer<WinogradConvolution> {
 public:
  GeneratorParam<int> winograd{"winograd", 0};  // as the op's attribute
  // A block is some rows of one image's tiles, or all those of some images.
  GeneratorParam<int> block_bands{"block_bands", 1};
  GeneratorParam<int> block_images{"block_images", 1};

  // Gives result(filter, pixel, image). A tile at a ragged edge is shifted inwards.
  void generate() {
    const int size = winograd;
    const int bands = block_bands;
    const auto tiles_along = [&](int axis) { return (places[axis] + size - 1) / size; };
    const Expr across = tiles_along(0);
    const Expr blocks = (tiles_along(1) + bands - 1) / bands;  // in an image
    const Expr images = (pixels - 1) / (places[0] * places[1]) + 1;
    const Var x("x");
    const Var y("y");
    const Var tile("tile");
    const Var block("block");
    const Expr band = block % blocks * bands + tile / across % bands;
    Func patches("patches");
    patches(filter_, x, y, tile, block) =
        read_padded(filter_,
                    {Halide::min(tile % across * size, places[0] - size) + x,
                     Halide::min(band * size, places[1] - size) + y,
                     within(block / blocks * block_images + tile / across / bands, images)},
                    zero());

    const Var own = Var::implicit(2);
    const Expr count = across * Halide::min(tiles_along(1) - own % blocks * bands, bands) *
                       Halide::min(images - own / blocks * block_images, block_images);
    const Func tiles = TileConvolver(Winograd(size), {patches, count, channels}, filters)
                           .convolve(columns, {.marks_rows = marks_rows});
    const auto offset_of = [&](const Expr &place, int axis) {
      const Expr shift = tiles_along(axis) * size - places[axis];
      const Expr is_last = place / size == tiles_along(axis) - 1;
      return within(place % size + select(is_last, shift, 0), size);
    };
    const Var image("image");
    const Expr column = pixel_ % places[0];
    const Expr row = pixel_ / places[0];
    result(filter_, pixel_, image) =
        tiles(filter_, offset_of(column, 0), offset_of(row, 1),
              (image % block_images * bands + row / size % bands) * across + column / size,
              image / block_images * blocks + row / size / bands);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::WinogradConvolution, winograd_convolution)
