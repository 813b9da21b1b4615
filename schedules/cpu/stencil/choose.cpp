#include "schedules/cpu/stencil/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// A vector of filters should read one channel, or a run of channels.
int lanes_for(const Fusion &fusion) {
  const int filters = at_most(fusion.extents[0], Range::unbounded);
  const int lanes =
      static_cast<int>(std::bit_floor<unsigned>(at_most(filters, vector_lanes(fusion.target))));
  const int shared = std::gcd(filters / fusion.anchor.value().integer("groups"), lanes);
  return shared >= 4 ? shared : lanes;
}

// As many pixels as hide the latency of their sums, and best a number that divides the line.
int pixels_for(int width) {
  for (const int pixels : {8, 7, 6, 5, 4}) {
    if (width % pixels == 0) {
      return pixels;
    }
  }
  return std::min(width, 7);
}

// A small image has too few lines to share out, and the products beside it share out their
// columns. So it is cut into blocks of filters.
int filter_block_for(const Fusion &fusion, int lanes) {
  const Dim &filters = fusion.extents[0];
  for (const int vectors : {4, 3, 2}) {
    if (always_at_most(fusion.extents[1], 128) &&
        always_divides(int64_t{vectors} * lanes, filters)) {
      return vectors * lanes;
    }
  }
  return at_most(filters, Range::unbounded);
}

StencilTiling tiling_for(const Fusion &fusion) {
  const Node &anchor = fusion.anchor.value();
  if (anchor.op == Op::pool) {
    return {.lanes = element_lanes(fusion),
            .unrolls_taps = always_at_most(element_count(anchor.dims("window")), 25)};
  }
  const int64_t width = anchor.shape.rbegin()[1].constant().value_or(0);
  if (width == 0) {
    return {.lanes = element_lanes(fusion)};
  }
  const int lanes = lanes_for(fusion);
  return {.lanes = lanes,
          .pixels = pixels_for(static_cast<int>(width)),
          .filter_block = filter_block_for(fusion, lanes),
          .unrolls_taps = always_at_most(fusion.window.back(), 11)};
}

Answer choose(const Fusion &fusion) {
  if (fusion.has(Op::convolution) && is_gemm(fusion.anchor.value())) {
    return "it is a GEMM";
  }
  if (!fusion.has(Op::pool) && !fusion.has(Op::convolution)) {
    return not_for(fusion);
  }
  const StencilTiling tiling = tiling_for(fusion);
  const std::string variant =
      tiling.pixels > 0 ? fmt::format("{} pixels by {} filters in registers, {} filters a task",
                                      tiling.pixels, tiling.lanes, tiling.filter_block)
                        : fmt::format("vectors of {} channels", tiling.lanes);
  return Choice{variant, roofline(fusion, 0.5), tiling};
}

}  // namespace

const KernelFamily stencil_family = {.name = "stencil", .choose = choose};

}  // namespace frit::cpu
