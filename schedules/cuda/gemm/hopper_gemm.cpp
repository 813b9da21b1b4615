#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/index_map.h"
#include "schedules/any/gathered_operands.h"
#include "schedules/cuda/gemm/choose.h"
#include "schedules/cuda/gemm/hopper_tiling.h"
#include "schedules/cuda/gemm/patches.h"
#include "schedules/cuda/gemm/strip_sums.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/sources.h"

namespace frit::cuda {
namespace {

// A number of rows that is not known gets a tiling for each of these ranges that it may lie in.
// Tiles that come to whole waves at one size would leave the card half empty at another.
struct RowClass {
  int64_t most;
  std::array<int64_t, 2> likely;
  const char *suffix;  // of its parameters
};
constexpr int64_t few_rows = 16;
constexpr std::array row_classes = {
    RowClass{few_rows, {few_rows, few_rows}, "_128"}, RowClass{256, {128, 128}, "_128"},
    RowClass{512, {384, 512}, "_768"}, RowClass{1280, {768, 1024}, "_768"},
    RowClass{Range::unbounded, {4096, 4096}, "_4096"}};

// The image of a convolution whose windows are its pixels, as a matrix of them.
std::optional<Operand> as_pixels(const Operand &image) {
  if (!image.address) {
    return std::nullopt;
  }
  const Loops loops = as_matrix(image.shape);
  Operand pixels = image;
  pixels.shape = loops.extents;
  pixels.address = image.address->substitute(loops.indices);
  return pixels;
}

// A matrix of filters as [taps, channels, filters].
Operand by_taps(Operand filters, const Dim &taps, const Dim &run) {
  filters.shape = {taps, run, filters.shape[1]};
  if (const Indices axes = axes_of(filters.shape); filters.address) {
    filters.address = filters.address->substitute({axes[0] * run + axes[1], axes[2]});
  }
  return filters;
}

class HopperGemm {
 public:
  HopperGemm(const Fusion &fusion, const MatrixInstruction &instruction)
      : fusion_(fusion), anchor_(fusion.anchor.value()), instruction_(instruction) {}

  // Whether TMA can bring both operands.
  bool describe_operands() {
    const Operand &left = fusion_.operands[0];
    const Operand &right = to_pick_ ? *to_pick_ : fusion_.operands[1];
    run_ = depth_run(fusion_);
    if (anchor_.op == Op::matmul) {
      right_ = as_plain_matrix(right, operands_, /*is_transposed=*/true);
      is_right_transposed_ = !right_;
      right_ = right_ ? right_ : as_plain_matrix(right, operands_);
      if (!right_ && right.address && right.type == operands_ && !to_pick_) {
        patches_ = as_pixel_rows(*right.address, right.shape, piece_of(operands_));
      }
      left_ = as_plain_matrix(left, operands_);
      is_left_transposed_ = !left_;  // as for the gradient of a layer's weights
      left_ = left_ ? left_ : as_plain_matrix(left, operands_, /*is_transposed=*/true);
      return left_ && (right_ || patches_) &&
             (instruction_.transposes || !(is_left_transposed_ || is_right_transposed_));
    }
    taps_ = fusion_.window;
    const auto filters = as_strided(by_taps(right, element_count(taps_), run_), operands_, 0, 1);
    if (!filters || !always_divides(piece_of(operands_), run_)) {
      return false;
    }
    right_ = {&right, run_, right.shape[1], filters->strides[2], filters->origin};
    tap_stride_ = filters->strides[0];
    const Dim &groups = anchor_.dim("groups");
    if (groups != 1) {
      right_->rows = fusion_.extents[0];
      right_->origin = right_->origin + Dim::axis(0, groups) * right_->rows * right_->stride;
    }
    pixels_ = is_pointwise(*fusion_.kernel, anchor_) ? as_pixels(left) : std::nullopt;
    left_ = pixels_ ? as_plain_matrix(*pixels_, operands_) : std::nullopt;
    if (groups != 1 && taps_.size() == 3) {
      // Its panels reach into the next group, so the steps must end where this one does.
      if (!always_divides(instruction_.depth, run_)) {
        return false;
      }
      group_step_ = run_.evaluate({});
      while (group_step_ % step_depth_ != 0) {
        step_depth_ -= instruction_.depth;
      }
    }
    // A step has one tap's channels, so few of those would leave most of it zeros.
    if (!left_ && run_.range().min >= panel_depth_ / 4) {
      image_ = map_image(anchor_, taps_, left, instruction_);
    }
    return left_ || image_;
  }

  Templates templates() const {
    const Range rows = fusion_.extents[1].range();
    Templates templates;
    std::optional<Tiling> previous;
    int64_t least = std::max<int64_t>(rows.min, 1);
    for (const auto &[most, likely, suffix] : row_classes) {
      // Only a batch of tokens often has so few, and needs the room in its ring for weights.
      if (least > std::min(most, rows.max) || (most == few_rows && rows.max > 256)) {
        continue;
      }
      const bool is_only = rows.max <= 256 || (templates.empty() && most >= rows.max);
      GemmSize size = size_at(std::clamp(likely[0], least, std::min(most, rows.max)));
      size.other_rows = std::clamp(likely[1], least, std::min(most, rows.max));
      const Tiling tiling = tuned(size, is_only ? "" : suffix);
      if (tiling != previous) {
        templates.push_back(template_of(tiling, most == few_rows ? few_rows : tiling.rows));
      }
      templates.back().grid.slack = most >= rows.max ? 0 : most - fusion_.extents[1];
      previous = most == few_rows ? std::nullopt : std::optional(tiling);
      least = std::min(most, Range::unbounded - 1) + 1;
    }
    return templates;
  }

 private:
  Dim steps() const { return ceil_divide(run_, step_depth_) * element_count(taps_); }

  GemmSize size_at(int64_t rows) const {
    return {.rows = rows,
            .columns = typical(fusion_.extents[0]),
            .steps = typical(steps()),
            .batches = typical(count_batches(fusion_)),
            .passes = instruction_.passes,
            .straddles_lines =
                !is_left_transposed_ &&
                !always_divides(panel_depth_,
                                left_ ? left_->stride : fusion_.operands[0].shape.back()) &&
                !always_at_most(run_, panel_depth_ / 2),
            .has_fixed_rows = fusion_.extents[1].constant().has_value(),
            .can_split = steps().constant() && !has_strip_sums(fusion_),
            .is_right_transposed = is_right_transposed_,
            .can_pair = !patches_};
  }

  Tiling tuned(const GemmSize &size, const std::string &suffix) const {
    Tiling tiling = choose_tiling(size);
    std::vector<int Tiling::*> changed;
    const auto tune = [&](const char *name, int Tiling::*part, const std::vector<int> &values) {
      const int value = fusion_.parameter(name + suffix, tiling.*part, values);
      if (std::exchange(tiling.*part, value) != value) {
        changed.push_back(part);
      }
    };
    tune("rows", &Tiling::rows, {64, 128, 192});
    tune("columns", &Tiling::columns, {tile_widths.begin(), tile_widths.end()});
    tune("consumers", &Tiling::consumers, {1, 2, 3});
    tune("teams", &Tiling::teams, {1, 2});
    tune("splits", &Tiling::splits, {1, 2, 4, 8});
    tune("pair", &Tiling::pair, {1, 2});
    // A record names only what differed from the defaults of its day, so the rest gives way to it.
    const auto misses = [&](const Tiling &other) {
      const auto differs = [&](int Tiling::*part) { return other.*part != tiling.*part; };
      return static_cast<int>(std::ranges::count_if(changed, differs));
    };
    return is_legal(tiling, size) ? tiling : choose_tiling(size, misses);
  }

  TensorCoreTemplate template_of(const Tiling &tiling, int64_t most_rows) const {
    const int left_rows = is_left_transposed_
                              ? tiling.rows
                              : at_most(ceil_divide(fusion_.extents[1], 8) * 8, most_rows);
    const bool is_split = instruction_.passes > 1;
    const int64_t stage_bytes = (left_rows + tiling.columns * (is_split ? 2 : 1)) * panel_row_bytes;
    const int most_stages = is_split ? 8 : 16;  // that there are barriers for
    const int64_t other_bytes =
        barrier_bytes + (tiling.splits > 1 ? result_bytes(tiling.rows, tiling.columns)
                                           : tiling.consumers * warpgroup_slab_bytes);
    const Dim tiles = ceil_divide(fusion_.extents[0], tiling.columns) *
                      count_strips(fusion_, tiling.rows * tiling.pair) * tiling.pair;
    // A block with one tile has no use for more stages than steps, and the next kernel has.
    const bool has_one_tile = tiling.splits > 1 || tiles.range().max <= multiprocessors;
    const bool streams = (tiles * tiling.splits).range().max <= multiprocessors &&
                         typical(steps()) / tiling.splits >= streamed_steps;
    const int resident = tiling.consumers == 1 && !streams ? 2 : 1;
    int64_t stages = std::min(
        (hopper_shared_bytes(resident) - other_bytes) / stage_bytes,
        has_one_tile ? at_most(steps() / tiling.splits, most_stages) : int64_t{most_stages});
    // If the ring holds whole depths, a slot keeps its part of the right operand for the next tile.
    const int64_t depth = steps().constant().value_or(0);
    const bool keeps_right = !has_one_tile && !is_split && tiling.pair == 1 &&
                             count_batches(fusion_) == 1 && depth > 0 && depth <= stages;
    stages = keeps_right ? stages / depth * depth : stages;

    // TMA takes as long to prefetch as to copy, and more would not stay in the cache.
    const bool has_few_weights =
        typical(fusion_.extents[0]) * typical(steps()) * panel_row_bytes <= 16 << 20;

    TensorCoreTemplate result = template_for(fusion_, "HopperGemm", instruction_);
    result.sources = {mma_source, hopper_source, epilogue_source, split_operands_source,
                      hopper_gemm_source};
    result.wgmma_widths = {tiling.columns};
    result.constants = {
        {"tile_rows", tiling.rows},
        {"left_rows", left_rows},
        {"tile_columns", tiling.columns},
        {"consumers", tiling.consumers},
        {"teams", tiling.teams},
        {"splits", tiling.splits},
        {"is_paired", tiling.pair > 1},
        {"stages", stages},
        {"keeps_right", keeps_right},
        {"prefetched", tiling.consumers == 1 && has_few_weights ? 64 : 0},
        {"taps", element_count(taps_).evaluate({})},
        {"window_axes", image_ ? std::ssize(image_->lower) : 0},
        {"step_depth",
         at_most(ceil_divide(run_, instruction_.depth) * instruction_.depth, step_depth_)},
        {"group_step", group_step_},
        {"pixel_axes", 0},
        {"is_left_transposed", is_left_transposed_},
        {"is_right_transposed", is_right_transposed_},
        {"is_right_picked", to_pick_.has_value()},
        {"is_right_fixed", fusion_.operands[1].is_fixed && !patches_}};
    result.extents["steps"] = steps();
    result.extents["tap_origin"] = tap_stride_ / piece_of(operands_);
    // The rows of a tile that are not copied must still lie within the block's memory.
    const int64_t least_bytes = (stages - 1) * stage_bytes + tiling.rows * panel_row_bytes;
    result.grid = {.blocks = tiles * tiling.splits,
                   .threads = {hopper_threads(tiling.consumers, is_split), 1, 1},
                   .shared_bytes = std::max(stages * stage_bytes + other_bytes, least_bytes),
                   .cluster = tiling.splits * tiling.pair,
                   .resident = tiling.splits > 1 ? 0 : resident};
    if (is_split && tiling.consumers == 1) {
      result.grid.registers = 128;  // which the producer's warps then give to the others
    }
    if (left_) {
      map_matrix(result, "left", *left_, is_left_transposed_ ? panel_depth_ : left_rows);
    } else {
      map_window(result, left_rows);
    }
    if (patches_) {
      map_patches(result, *patches_);
    } else {
      map_matrix(result, "right", right_.value(),
                 is_right_transposed_ ? panel_depth_ : tiling.columns / tiling.pair);
    }
    if (to_pick_) {
      result.origins.erase("right_origin");
      result.looked_up["right"] = to_pick_->input;
    }
    return result;
  }

  void map_window(TensorCoreTemplate &user, int pixels) const {
    TensorMap map = image_.value();
    map.box.push_back(pixels);
    const bool is_grouped = anchor_.integer("groups") > 1;
    for (size_t axis = 0; axis < map.lower.size(); ++axis) {
      const std::string suffix = {'_', "xyz"[axis]};
      const bool exists = axis < taps_.size();
      const auto along = [&](const Shape &values) { return exists ? values.rbegin()[axis] : 1; };
      user.constants["before" + suffix] = -map.lower[axis];
      user.constants["stride" + suffix] = map.steps[axis];
      user.constants["taps" + suffix] = along(taps_).evaluate({});
      user.constants["dilation" + suffix] = along(anchor_.dims("dilations")).evaluate({});
      user.extents["places" + suffix] =
          is_grouped && axis == 2 && !exists
              ? anchor_.shape[0]
              : along({anchor_.shape.begin(), anchor_.shape.end() - 1});
    }
    user.grid.maps.push_back(map);
    require_alignment(user.grid, fusion_.operands[0]);
  }

  // As an image of one tap. Each matrix is some of its channels, which overlap other pixels'.
  void map_patches(TensorCoreTemplate &user, PixelRows rows) const {
    const Operand &right = fusion_.operands[1];
    if (rows.extents.size() < 3) {
      rows.extents.insert(rows.extents.begin(), 1);
      rows.strides.insert(rows.strides.begin(), Dim(rows.strides[0]));
    }
    const size_t axes = rows.extents.size() - 1;
    TensorMap map{.name = "right_map",
                  .input = right.input,
                  .type = instruction_.loads,
                  .extents = {right.elements},
                  .box = {panel_depth_, panel_depth_},
                  .lower = std::vector<int64_t>(axes, 0),
                  .upper = std::vector<int64_t>(axes, 0),
                  .steps = std::vector<int64_t>(axes, 1)};
    for (size_t axis = 0; axis <= axes; ++axis) {
      const Dim &extent = rows.extents.rbegin()[axis];
      const Dim &stride = rows.strides.rbegin()[axis];
      map.extents[0] = map.extents[0] - (extent - 1) * stride;
      map.extents.push_back(extent);
      map.strides.push_back(stride * bytes_of(operands_));
      user.extents[std::string("pixels_") + "xyzn"[axis]] = extent;
    }
    user.constants["pixel_axes"] = static_cast<int64_t>(axes);
    user.origins["right_origin"] = rows.origin;
    user.grid.maps.push_back(map);
    require_alignment(user.grid, right);
  }

  const Fusion &fusion_;
  const Node &anchor_;
  MatrixInstruction instruction_;
  ElementType operands_ = instruction_.operands;
  int panel_depth_ = panel_depth_of(operands_);
  int step_depth_ = panel_depth_;
  int64_t group_step_ = 0;  // in channels, unless the groups are an axis of the image
  Dim run_;                 // the depth of one tap
  Shape taps_;
  Dim tap_stride_;  // in the filters
  std::optional<Operand> pixels_;
  std::optional<Operand> to_pick_ = matrices_to_pick(fusion_);
  std::optional<PlainMatrix> left_;
  std::optional<TensorMap> image_;  // in place of `left_`
  std::optional<PlainMatrix> right_;
  std::optional<PixelRows> patches_;  // in place of `right_`
  bool is_left_transposed_ = false;
  bool is_right_transposed_ = false;
};

}  // namespace

Templates hopper_gemm(const Fusion &fusion, const MatrixInstruction &instruction) {
  HopperGemm product(fusion, instruction);
  return is_hopper(fusion.target) && product.describe_operands() ? product.templates()
                                                                 : Templates();
}

}  // namespace frit::cuda
