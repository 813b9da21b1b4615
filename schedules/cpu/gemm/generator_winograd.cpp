#include <functional>

#include "generators/arithmetic.h"
#include "generators/contraction.h"
#include "generators/strict.h"
#include "generators/windows.h"
#include "schedules/cpu/gemm/winograd.h"

namespace frit {
namespace {

// Element `index` of the matrix's product with a vector.
Expr times(const WinogradAxis::Matrix &matrix, const Expr &index,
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

// Two neighbours along one axis of a patch, which the windows of some outputs share.
struct Probe {
  int first_output;
  int place;
  int next;
};

// A few near the middle, of which each output's window has one. A window of one or two taps has a
// pixel paired with itself.
std::vector<Probe> probes_of(const WinogradAxis &axis) {
  const int apart = axis.taps > 2 ? 1 : 0;
  const int sharing = axis.taps - apart;
  std::vector<Probe> probes;
  for (int first = 0; first < axis.outputs(); first += sharing) {
    const int last = std::min(first + sharing, axis.outputs()) - 1;
    const int place = std::clamp((axis.outputs() + sharing - 2) / 2, last, first + sharing - 1);
    probes.push_back({first, place, place + apart});
  }
  return probes;
}

// Whether each output is made of its own window alone.
bool is_local(const WinogradAxis &axis) {
  return axis.outputs() <= 2 && axis.part_taps() == axis.taps;
}

// Where tiles lie along one axis. Those of a dilated window come in sets, which interleave. A set
// at a ragged edge is shifted inwards.
class TiledAxis {
 public:
  TiledAxis(const WinogradAxis &axis, Expr places, const Expr &dilation)
      : size_(axis.outputs()), places_(std::move(places)), step_(axis.taps == 1 ? 1 : dilation) {}

  Expr sets() const { return Halide::max((places_ + span() - 1) / span(), 1); }
  Expr tiles(const Expr &sets) const { return sets * step_; }
  Expr pixel(const Expr &tile, const Expr &offset) const {
    return start_of(tile / step_) + tile % step_ + offset * step_;
  }

  // Of the output at `place`: its set, its tile in that, and its offset in that.
  Expr set_of(const Expr &place) const { return place / span(); }
  Expr phase_of(const Expr &place) const { return from_start(place) % step_; }
  Expr offset_of(const Expr &place) const { return within(from_start(place) / step_, size_); }

 private:
  Expr span() const { return size_ * step_; }
  Expr start_of(const Expr &set) const {
    return Halide::min(set * span(), Halide::max(places_ - span(), 0));
  }
  Expr from_start(const Expr &place) const {
    const Expr last = sets() - 1;
    return place % span() + select(set_of(place) == last, last * span() - start_of(last), 0);
  }

  int size_;
  Expr places_;
  Expr step_;
};

// A convolution's tiles, a block of them at a time.
struct WinogradTiles {
  Func patches;    // (channel, x, y, tile, block), of all the pixels that a tile sees
  Func is_inside;  // (x, y, tile, block), of its outputs, which a small image may not all have
  Expr count;      // in the block that `Var::implicit(2)` stands for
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
      : winograd_(winograd),
        tiles_(std::move(tiles)),
        depth_(tiles_.channels * winograd.parts()),
        filters_(std::move(filters)) {}

  Func convolve(const Expr &columns, const Summation &summation) const {
    const Func spread = spread_patches();
    Func at_points;
    at_points(filter_, channel_, x_, y_, block_) = filter_at(channel_, x_, y_);
    const Func product = contract(spread, at_points, tiles_.count, columns, depth_, summation);

    Func half("half_gathered");
    half(filter_, x_, y_, tile_, block_) = times(
        winograd_.across.gather, x_, [&](int x) { return product(filter_, tile_, x, y_, block_); });
    const Expr gathered = times(winograd_.down.gather, y_,
                                [&](int y) { return half(filter_, x_, y, tile_, block_); });
    Func mended("mended");
    mended(filter_, x_, y_, tile_, block_) = select(
        is_ordinary(spread), optimization_barrier(gathered), optimization_barrier(direct(columns)));
    return mended;
  }

 private:
  Expr filter_at(const Expr &channel, const Expr &x, const Expr &y) const {
    return filters_(filter_, (y * winograd_.across.points() + x) * depth_ + channel);
  }

  Expr channel_at(const Expr &depth) const {
    return winograd_.parts() == 1 ? depth : depth % tiles_.channels;
  }

  Func spread_patches() const {
    const WinogradAxis &across = winograd_.across;
    const Expr part = winograd_.parts() == 1 ? 0 : channel_ / tiles_.channels;
    const Expr left = part % across.parts * across.part_taps();
    const Expr top = part / across.parts * winograd_.down.part_taps();
    Func half("half_spread");
    half(channel_, x_, y_, tile_, block_) = times(across.spread, x_, [&](int x) {
      return tiles_.patches(channel_at(channel_), left + x, top + y_, tile_, block_);
    });
    Func spread("spread");
    spread(channel_, tile_, x_, y_, block_) = times(
        winograd_.down.spread, y_, [&](int y) { return half(channel_, x_, y, tile_, block_); });
    return spread;
  }

  // Rounding in the transforms gives each output an error in proportion to the whole patch. So no
  // part of that may be far above any probe of an output in the image.
  //
  // Every element of a patch reaches one of its four corner points. The bits of a magnitude order
  // as it does, with NaN above all.
  Expr is_ordinary(const Func &spread) const {
    constexpr int lanes = 16;
    const auto &[down, across] = winograd_;
    const int right = across.points() - 1;
    const int bottom = down.points() - 1;
    const RDom run(0, depth_ / lanes);
    const Expr channel = run * lanes + channel_;
    const auto size_of = [](const Expr &value) { return strict::bits(strict::magnitude(value)); };
    std::vector<Expr> sizes = {Halide::cast<uint32_t>(0)};
    for (const auto &[x, y] : {std::pair{0, 0}, {0, bottom}, {right, 0}, {right, bottom}}) {
      sizes[0] = Halide::max(sizes[0],
                             size_of(optimization_barrier(spread(channel, tile_, x, y, block_))));
    }
    const auto size_at = [&](int x, int y) {
      return size_of(tiles_.patches(channel_at(channel), x, y, tile_, block_));
    };
    std::vector<Expr> counts;
    if (!is_local(down) || !is_local(across)) {
      for (const Probe &x : probes_of(across)) {
        for (const Probe &y : probes_of(down)) {
          sizes.push_back(Halide::max(size_at(x.place, y.place), size_at(x.next, y.next)));
          counts.emplace_back(tiles_.is_inside(x.first_output, y.first_output, tile_, block_));
        }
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
    for (size_t probe = 0; probe < counts.size(); ++probe) {
      const Expr allowed = greatest[probe + 1] + most_doublings * exponent_step;
      limit = Halide::min(limit, select(counts[probe], allowed, allowed.type().max()));
    }
    return greatest[0] < limit;
  }

  Expr direct(const Expr &columns) const {
    Func pixels("direct_pixels");
    pixels(channel_, x_, y_, tile_, block_) = tiles_.patches(channel_, x_, y_, tile_, block_);
    const Expr row = winograd_.products() + y_ * winograd_.across.taps + x_;
    Func taps("direct_taps");
    taps(filter_, channel_, x_, y_) =
        filters_(within(filter_, columns), row * tiles_.channels + channel_);

    const RDom step(0, winograd_.across.taps, 0, winograd_.down.taps, 0, tiles_.channels);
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
  Expr depth_;  // the channels of each part of the window in turn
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
  GeneratorParam<int> window_height{"window_height", 3};
  GeneratorParam<int> window_width{"window_width", 3};
  // A block is the fewest rows of one image's tiles that have so many, or all those of some images.
  GeneratorParam<int> block_tiles{"block_tiles", 1};
  GeneratorParam<int> block_images{"block_images", 1};
  GeneratorParam<int> block_filters{"block_filters", 1};
  GeneratorParam<int> panel{"panel", 1};  // of packed filters

  // Gives result(filter, pixel, image).
  void generate() {
    const Winograd algorithm(winograd, {window_height.value(), window_width.value()});
    const TiledAxis across(algorithm.across, places[0], dilations[0]);
    const TiledAxis down(algorithm.down, places[1], dilations[1]);
    const Expr width = Halide::Internal::simplify(across.tiles(across.sets()));
    const Expr bands = Halide::Internal::simplify(
        Halide::min(down.sets(), (block_tiles.value() - 1) / (width * down.tiles(1)) + 1));
    const Expr height = down.tiles(bands);
    const Expr blocks = (down.sets() + bands - 1) / bands;  // in an image
    const Expr images = (pixels - 1) / (places[0] * places[1]) + 1;
    const Var x("x");
    const Var y("y");
    const Var tile("tile");
    const Var block("block");
    const Expr left = across.pixel(tile % width, x);
    const Expr top = down.pixel(block % blocks * height + tile / width % height, y);
    Func patches("patches");
    patches(filter_, x, y, tile, block) = read_padded(
        filter_, {left, top, within(block / blocks * block_images + tile / width / height, images)},
        zero());
    Func is_inside;
    is_inside(x, y, tile, block) = left < places[0] && top < places[1];

    const Var own = Var::implicit(2);
    const Expr count = width * down.tiles(Halide::min(down.sets() - own % blocks * bands, bands)) *
                       Halide::min(images - own / blocks * block_images, block_images);
    // A ragged block repeats the last panel. Were it to repeat a filter, all would be gathered.
    const Expr whole = (columns + block_filters.value() - 1) / block_filters * block_filters;
    const Expr kept = Halide::min(filter_ / panel, (columns - 1) / panel) * panel + filter_ % panel;
    Func blocked;
    blocked(filter_, x) = filters(within(kept, columns), x);
    const Func tiles = TileConvolver(algorithm, {patches, is_inside, count, channels}, blocked)
                           .convolve(whole, {.marks_rows = marks_rows});
    const Var image("image");
    const Expr column = pixel_ % places[0];
    const Expr row = pixel_ / places[0];
    const Expr line =
        down.tiles(image % block_images * bands + down.set_of(row) % bands) + down.phase_of(row);
    result(filter_, pixel_, image) =
        tiles(filter_, across.offset_of(column), down.offset_of(row),
              line * width + across.tiles(across.set_of(column)) + across.phase_of(column),
              image / block_images * blocks + down.set_of(row) / bands);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::WinogradConvolution, winograd_convolution)
