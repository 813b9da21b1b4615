#include "generators/winograd.h"

#include <functional>

#include "generators/arithmetic.h"
#include "generators/strict.h"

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
    mended(filter_, x_, y_, tile_, block_) =
        select(is_ordinary(spread), settled(gathered), settled(direct(columns)));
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

  // Every element of a patch reaches one of its four corner points. The bits of a magnitude order
  // as it does, with NaN above all.
  Expr is_ordinary(const Func &spread) const {
    constexpr int lanes = 16;
    const int last = winograd_.points() - 1;
    const RDom run(0, tiles_.channels / lanes);
    Func peaks("peaks");
    peaks(channel_, tile_, block_) = Halide::cast<uint32_t>(0);
    Expr greatest = peaks(channel_, tile_, block_);
    for (const auto &[x, y] : {std::pair{0, 0}, {0, last}, {last, 0}, {last, last}}) {
      const Expr corner = settled(spread(run * lanes + channel_, tile_, x, y, block_));
      greatest = Halide::max(greatest, strict::bits(strict::magnitude(corner)));
    }
    peaks(channel_, tile_, block_) = greatest;

    const RDom lane(0, lanes);
    Func peak("peak");
    peak(tile_, block_) = Halide::cast<uint32_t>(0);
    peak(tile_, block_) = Halide::max(peak(tile_, block_), peaks(lane, tile_, block_));
    return peak(tile_, block_) < strict::bits(1e30F);
  }

  Expr direct(const Expr &columns) const {
    Func clamped;
    clamped(filter_, channel_, x_, y_) = filter_at(channel_, x_, y_);
    Func recovered("recovered");
    recovered(filter_, channel_, x_, y_) = times(winograd_.recover, y_, [&](int y) {
      return times(winograd_.recover, x_,
                   [&](int x) { return clamped(within(filter_, columns), channel_, x, y); });
    });

    const RDom step(0, Winograd::window, 0, Winograd::window, 0, tiles_.channels);
    Func sum("direct");
    sum(filter_, x_, y_, tile_, block_) = 0.0F;
    sum(filter_, x_, y_, tile_, block_) =
        multiply_add(sum(filter_, x_, y_, tile_, block_),
                     tiles_.patches(step.z, x_ + step.x, y_ + step.y, tile_, block_),
                     recovered(filter_, step.z, step.x, step.y));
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

Func convolve_tiles(const Winograd &winograd, const WinogradTiles &tiles, const Func &filters,
                    const Expr &columns, const Summation &summation) {
  return TileConvolver(winograd, tiles, filters).convolve(columns, summation);
}

}  // namespace frit
