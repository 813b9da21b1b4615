#include "schedules/cpu/per_tile/bands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/compose.h"
#include "kernel/accesses.h"
#include "kernel/layout.h"

namespace frit::cpu {
namespace {

int64_t count_of(const Shape &extents) {
  return element_count(extents).evaluate({});
}

bool never_falls(const Dim &address) {
  return std::ranges::all_of(address.terms(), [](const Dim::Term &term) {
    if (term.factors.empty()) {
      return true;
    }
    const Atom &atom = *term.factors[0];
    const bool has_fixed_divisor = atom.kind != Atom::Kind::quotient || atom.right.constant();
    return term.coefficient > 0 && term.factors.size() == 1 && has_fixed_divisor &&
           (atom.kind == Atom::Kind::axis || (never_falls(atom.left) && never_falls(atom.right)));
  });
}

// The taps of a convolution or a pool, if its results see other pixels than their own.
std::optional<Shape> window_of(const Fusion &fusion) {
  if (!fusion.has(Op::convolution) && !fusion.has(Op::pool)) {
    return std::nullopt;
  }
  const Node &anchor = fusion.anchor.value();
  const Shape &taps = anchor.op == Op::pool ? anchor.dims("window") : fusion.window;
  const Shape none(taps.size());
  const bool is_pointwise = element_count(taps) * element_count(anchor.dims("strides")) == 1 &&
                            anchor.dims("before") == none && anchor.dims("after") == none;
  return is_pointwise ? std::nullopt : std::optional(taps);
}

// The pixels at one place along an image's first axis.
int64_t line_of(const Shape &image) {
  return count_of({image.begin() + 2, image.end() - 1});
}

// The rows of the anchor's first operand that these elements of its result need.
Range rows_under(const Fusion &fusion, Range elements) {
  const Node &anchor = fusion.anchor.value();
  const int64_t columns = anchor.op == Op::reduce ? 1 : anchor.shape.back().evaluate({});
  const auto taps = window_of(fusion);
  if (!taps) {
    return {elements.min / columns, elements.max / columns};
  }
  const Shape &image = fusion.operands[0].shape;
  const int64_t height = image[1].evaluate({});
  const auto line_at = [&](int64_t element, int64_t tap) {
    const int64_t line = element / columns / line_of(anchor.shape);
    const int64_t lines = anchor.shape[1].evaluate({});
    const int64_t place = line % lines * anchor.integers("strides")[0] +
                          tap * anchor.integers("dilations")[0] - anchor.integers("before")[0];
    return line / lines * height + std::clamp<int64_t>(place, 0, height - 1);
  };
  return {line_at(elements.min, 0) * line_of(image),
          (line_at(elements.max, taps->front().evaluate({}) - 1) + 1) * line_of(image) - 1};
}

// The addresses that one tile's band of a stage reads.
Range addresses_of(const TileRead &read, const BandedStage &stage, const Band &band, int64_t tile) {
  const int64_t first = band.first(Dim(tile)).evaluate({});
  Range run = {first * stage.elements, (first + band.count) * stage.elements - 1};
  if (read.is_operand) {
    const Range rows = rows_under(stage.fusion, run);
    run = {rows.min * read.extents.back(), (rows.max + 1) * read.extents.back() - 1};
  }
  const auto address_at = [&](int64_t position) {
    std::vector<int64_t> place(read.extents.size());
    for (size_t axis = place.size(); axis-- > 0; position /= read.extents[axis]) {
      place[axis] = position % read.extents[axis];
    }
    return read.address.evaluate({}, place);
  };
  // The least is at the run's start, or where some axis next starts again; and so for the greatest.
  Range addresses = {Range::unbounded, 0};
  int64_t stride = 1;
  for (const int64_t extent : read.extents | std::views::reverse) {
    const int64_t start = (run.min + stride - 1) / stride * stride;
    const int64_t end = (run.max + 1) / stride * stride - 1;
    addresses = {std::min(addresses.min, address_at(start <= run.max ? start : run.min)),
                 std::max(addresses.max, address_at(end >= run.min ? end : run.max))};
    stride *= extent;
  }
  return addresses;
}

// The shortest band that moves evenly, and holds the units that each tile needs.
Band band_over(Band band, const std::vector<Range> &needs) {
  // The first and the last tile are held back by the edges.
  const int64_t early = std::min<int64_t>(1, std::ssize(needs) - 1);
  const int64_t late = std::max(early, std::ssize(needs) - 2);
  band.step = std::llround(static_cast<double>(needs[late].min - needs[early].min) /
                           static_cast<double>(std::max<int64_t>(late - early, 1)));
  for (int64_t tile = 0; tile < std::ssize(needs); ++tile) {
    if (needs[tile].max + 1 < band.units) {
      band.offset = std::min(band.offset, needs[tile].min - tile * band.step);
    }
  }
  band.count = 0;
  for (int64_t tile = 0; tile < std::ssize(needs); ++tile) {
    const int64_t first = std::min(needs[tile].min, tile * band.step + band.offset);
    band.count = std::max(band.count, std::min(needs[tile].max + 1 - first, band.units));
  }
  return band;
}

class ReadFinder {
 public:
  ReadFinder(const std::vector<Stage> &stages, size_t position)
      : kernel_(stages[position].kernel), needs_tile_(kernel_.size()) {
    const std::vector<Value> inputs = kernel_.nodes_of(Op::input);
    for (size_t earlier = 0; earlier < position; ++earlier) {
      for (size_t index = 0; index < inputs.size(); ++index) {
        if (stages[earlier].result == stages[position].inputs[index]) {
          producers_.emplace(inputs[index], earlier);
        }
      }
    }
    for (Value value = 0; value < kernel_.size(); ++value) {
      needs_tile_[value] = producers_.contains(value) ||
                           std::ranges::any_of(kernel_[value].operands,
                                               [&](Value operand) { return needs_tile_[operand]; });
    }
  }

  // Nothing if a tile could need any part of an earlier stage's result.
  std::optional<std::vector<TileRead>> find(const Loops &loops) {
    for (const NamedValue &output : kernel_.outputs) {
      follow(view_of(kernel_, output.value).source, loops, /*is_operand=*/false);
    }
    if (const auto anchor = anchor_of(kernel_)) {
      const std::vector<Value> &operands = kernel_[*anchor].operands;
      const Shape &shape = kernel_[operands[0]].shape;
      follow(operands[0], {shape, axes_of(shape)}, /*is_operand=*/true);
      is_local_ &= std::none_of(operands.begin() + 1, operands.end(),
                                [&](Value operand) { return needs_tile_[operand]; });
    }
    return is_local_ ? std::optional(reads_) : std::nullopt;
  }

 private:
  void follow(Value value, const Loops &loops, bool is_operand) {
    for (const Read &access : accesses_of(kernel_, value, loops.indices)) {
      const Node &node = kernel_[access.value];
      if (producers_.contains(access.value)) {
        const Dim address = flatten(access.indices, node.shape);
        reads_.push_back({producers_.at(access.value), static_extents(loops.extents).value(),
                          address, is_operand});
        is_local_ &= never_falls(address);
      } else {
        is_local_ &= is_anchor(node.op) || !needs_tile_[access.value];
      }
    }
  }

  const Graph &kernel_;
  std::vector<bool> needs_tile_;
  std::map<Value, size_t> producers_;
  std::vector<TileRead> reads_;
  bool is_local_ = true;
};

}  // namespace

std::variant<BandedStage, std::string> in_bands(const std::vector<Stage> &stages, size_t position,
                                                const Fusion &kernel) {
  const Graph &graph = stages[position].kernel;
  const Fusion fusion = describe_fusion(graph, *kernel.machine, *kernel.parameters);
  const Decision decision = decide(fusion);
  // A grouped GEMM has a loop over its groups outside these. So no stage can read its result.
  const bool has_groups =
      decision.choice.loops && fusion.has(Op::convolution) && !is_gemm(*fusion.anchor);
  const Loops loops = has_groups ? fusion.loops : decision.choice.loops.value_or(fusion.loops);
  const Shape &extents = loops.extents;
  const Shape &shape = graph[view_of(graph, graph.outputs[0].value).source].shape;
  const size_t loop = std::ranges::find_if(extents, [](const Dim &extent) { return extent != 1; }) -
                      extents.begin();
  // A band must be a run of an anchor's rows, and of the memory of a result that a stage reads.
  const Dim step = flatten(axes_of(extents), extents);
  const Dim stored = store_position(graph, graph.outputs[0].value).value();
  const int64_t unit = decision.choice.band_unit;
  if (unit == 0 || count_of(extents) == 0 || loop + (fusion.anchor ? 1 : 0) >= extents.size() ||
      !always_divides(unit, extents[loop]) ||
      (fusion.anchor && flatten(loops.indices, shape) != step) ||
      (stages[position].result && (has_groups || stored.substitute(loops.indices) != step))) {
    return fmt::format("{} cannot run in bands here", decision.family->name);
  }
  // A strided reader leaves some elements out.
  if (stages[position].result &&
      graph.nodes_of(Op::check).size() + graph.nodes_of(Op::gather).size() > 0) {
    return "all that a stage checks must be computed";
  }
  const auto reads = ReadFinder(stages, position).find(loops);
  if (!reads) {
    return "a stage needs more than a band of the one before";
  }
  const int64_t units = extents[loop].evaluate({}) / unit;
  return BandedStage{
      fusion,
      decision,
      {.loop = loop + (has_groups ? 1 : 0), .unit = unit, .units = units, .count = units},
      count_of(extents) / units,
      *reads};
}

int64_t finest_cut(const std::vector<BandedStage> &stages) {
  int64_t parts = Range::unbounded;
  for (const BandedStage &stage : stages) {
    parts = std::min(parts, stage.whole.units);
    if (window_of(stage.fusion)) {
      const Shape &image = stage.fusion.anchor.value().shape;
      parts = std::min(parts, count_of({image[0], image[1]}));
    }
  }
  return parts;
}

std::vector<Band> infer_bands(const std::vector<BandedStage> &stages, int64_t count) {
  std::vector<Band> bands(stages.size());
  bands.back() = stages.back().whole;
  bands.back().count = bands.back().step = count;
  const int64_t tiles = bands.back().tiles();
  std::vector needs(stages.size(), std::vector(tiles, Range{Range::unbounded, 0}));
  for (size_t position = stages.size() - 1; position > 0; --position) {
    for (const TileRead &read : stages[position].reads) {
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const Range addresses = addresses_of(read, stages[position], bands[position], tile);
        Range &units = needs[read.stage][tile];
        units = {std::min(units.min, addresses.min / stages[read.stage].elements),
                 std::max(units.max, addresses.max / stages[read.stage].elements)};
      }
    }
    bands[position - 1] = band_over(stages[position - 1].whole, needs[position - 1]);
  }
  return bands;
}

}  // namespace frit::cpu
