#include <algorithm>
#include <array>

#include "ir/compose.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {
namespace {

// One position axis. A convolution of under three has the others, of a single pixel.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;
  Dim extent = 1;
  Dim places = 1;
  Dim step;  // of the image's address
  int64_t tile = 1;

  int64_t halo() const { return (tile - 1) * stride + (taps - 1) * dilation + 1; }
};

std::array<WindowAxis, 3> axes_of(const Fusion &fusion, const Shape &steps) {
  const Node &anchor = fusion.anchor.value();
  std::array<WindowAxis, 3> axes;
  for (size_t axis = 0; axis < fusion.window.size(); ++axis) {
    axes[fusion.window.size() - 1 - axis] = {
        .taps = fusion.window[axis].evaluate({}),
        .stride = anchor.dims("strides")[axis].evaluate({}),
        .dilation = anchor.dims("dilations")[axis].evaluate({}),
        .before = anchor.dims("before")[axis],
        .extent = fusion.operands[0].shape[axis + 1],
        .places = anchor.shape[axis + 1],
        .step = steps[axis + 1]};
  }
  return axes;
}

// The sizes of one group, which decide whether the template can take a convolution.
struct GroupSize {
  GroupSize(const Graph &graph, const Node &convolution, const MatrixInstruction &instruction) {
    const Shape &shape = graph[convolution.operands[1]].shape;
    const int64_t piece = piece_of(instruction.operands);
    groups = convolution.integer("groups");
    run = shape.rbegin()[1].evaluate({});
    taps = element_count({shape.begin(), shape.end() - 2}).evaluate({});
    filters = rounded_up(shape.back() / groups, 8);
    fits = piece <= 8 && shape.size() >= 3 && shape.size() <= 5 && run % piece == 0 &&
           taps * run / piece <= 128 && filters <= 64;
    // With fuller panels, or split operands, TMA and `wgmma` make up for bringing each tap.
    pays = groups > 1 ? run < (taps > 1 ? 64 : 2 * piece)
                      : taps > 1 && run <= 4 * piece && instruction.passes == 1;
    // Each block loads all the filters, and such large ones leave it room for few pixels.
    pays &= run < 4 * piece || taps * run * filters <= 4096 * piece;
    // A tile lies in one plane, and a tiny one does not repay loading them.
    const Shape plane = {convolution.shape.end() - std::min(convolution.rank() - 1, 3),
                         convolution.shape.end() - 1};
    pays &= run % (2 * piece) != 0 || !always_at_most(element_count(plane), 32);
  }

  int64_t groups;
  int64_t run;  // its channels
  int64_t taps;
  int64_t filters;
  bool fits;
  bool pays;
};

// Of an image whose channels are apart. Threads gather those, so nothing need be aligned.
std::optional<Strided> as_planes(const Dim &address, const Shape &shape) {
  const auto strides = strides_of(address, shape);
  return strides && strides->rbegin()[1] == 1 && element_count(shape).range().min > 0
             ? std::optional(Strided{0, *strides})
             : std::nullopt;
}

}  // namespace

bool suits_halo(const Graph &graph, const Node &convolution, const MatrixInstruction &instruction) {
  const GroupSize size(graph, convolution, instruction);
  return size.fits && size.pays;
}

bool reads_planes(const Graph &graph, const Node &convolution,
                  const MatrixInstruction &instruction) {
  const auto [source, indices] = view_of(graph, convolution.operands[0]);
  const Node &input = graph[source];
  return suits_halo(graph, convolution, instruction) && input.op == Op::input &&
         input.type == instruction.operands &&
         as_planes(flatten(indices, input.shape), graph[convolution.operands[0]].shape);
}

Templates halo_convolution(const Fusion &fusion, const MatrixInstruction &instruction) {
  if (!fusion.has(Op::convolution)) {
    return {};
  }
  const Operand &image = fusion.operands[0];
  const auto [groups, run, taps, filters, fits, pays] =
      GroupSize(*fusion.kernel, fusion.anchor.value(), instruction);
  const auto dense = as_strided(image, instruction.operands, 0, image.shape.size() - 1);
  const bool is_loaded = image.address && image.type == instruction.operands;
  const auto strided =
      dense || !fits || !is_loaded ? dense : as_planes(*image.address, image.shape);
  if (!strided || !fits) {
    return {};
  }
  const int piece = piece_of(instruction.operands);
  auto [x, y, z] = axes_of(fusion, strided->strides);
  // Where few windows share a pixel, a halo saves less than TMA and `wgmma` gain.
  const bool prefers_tma = is_hopper(fusion.target) && dense && groups == 1 &&
                           run >= (taps > 3 ? 4 : 2) * piece && filters >= 32 &&
                           taps < 4 * x.stride * y.stride * z.stride;
  if (fusion.parameter("halo", pays && !prefers_tma ? 1 : 0, {0, 1}) == 0) {
    return {};
  }

  // Fewer groups leave room for more pixels, and so less halo. A small image has no more.
  const int pixel_pieces = dense && always_at_most(x.places * y.places, 256) ? 8 : 2;
  int64_t tile_groups = std::max<int64_t>(pixel_pieces * piece / std::max(run, filters), 1);
  while (groups % tile_groups != 0) {
    --tile_groups;
  }
  int64_t warp_rows = 0;
  int64_t warps = 0;
  int64_t shared_bytes = 0;
  // The largest tile of which a few fit on a multiprocessor, and which leaves none idle.
  for (int pixels = fusion.parameter("pixels", {256, 64, 128, 512}); pixels >= 64; pixels /= 2) {
    x.tile = even_tile(x.places, y.places == 1 ? pixels : pixels > 128 ? 32 : 16);
    y.tile = even_tile(y.places, pixels / x.tile);
    warp_rows = filters * instruction.passes <= 32 && pixels * tile_groups > 256 ? 64 : 32;
    warps = std::min<int64_t>(parts_of(x.tile * y.tile, warp_rows) * tile_groups, 8);
    shared_bytes = tile_groups * filters * (2 * parts_of(taps * run, 2 * piece) + 1) * 16 +
                   x.halo() * y.halo() * z.taps * (tile_groups * run / piece | 1) * 16 +
                   result_bytes(static_cast<int>(warps * 16), filters);
    const double blocks =
        nominal(fusion.extents[1] * groups) / static_cast<double>(pixels * tile_groups);
    if (shared_bytes <= 75 * 1024 && blocks >= fusion.machine->cores) {
      break;
    }
  }
  if (shared_bytes > fusion.machine->shared_bytes) {
    return {};
  }

  TensorCoreTemplate result = template_for(fusion, "HaloConvolution", instruction);
  result.sources = {mma_source, halo_convolution_source};
  result.constants = {{"channels", run},         {"tile_rows", x.tile * y.tile},
                      {"tile_columns", filters}, {"tile_groups", tile_groups},
                      {"warp_rows", warp_rows},  {"is_right_fixed", fusion.operands[1].is_fixed}};
  for (const auto &[suffix, axis] :
       {std::pair(std::string("_x"), x), std::pair(std::string("_y"), y),
        std::pair(std::string("_z"), z)}) {
    result.constants.insert({{"taps" + suffix, axis.taps},
                             {"stride" + suffix, axis.stride},
                             {"dilation" + suffix, axis.dilation},
                             {"tile" + suffix, axis.tile},
                             {"halo" + suffix, axis.halo()}});
    result.extents.insert({{"before" + suffix, axis.before},
                           {"extent" + suffix, axis.extent},
                           {"places" + suffix, axis.places},
                           {"step" + suffix, axis.step}});
  }
  result.constants["is_planar"] = dense ? 0 : 1;
  result.extents["image_stride"] = strided->strides.front();
  result.extents["channel_step"] = strided->strides.back();
  result.pointers["image"] = {image.input, strided->origin};
  result.copied = {{"right", piece}};
  result.grid = {.blocks = image.shape[0] * z.places * ceil_divide(x.places, x.tile) *
                           ceil_divide(y.places, y.tile) * (groups / tile_groups),
                 .threads = {static_cast<int>(warps) * warp_threads, 1, 1},
                 .shared_bytes = shared_bytes};
  if (dense) {
    require_alignment(result.grid, image);
  }
  return {result};
}

}  // namespace frit::cuda
