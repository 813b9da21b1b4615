#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "schedules/cpu/per_tile/bands.h"
#include "schedules/cpu/tasks.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

// About one a thread. Many an image's side is a multiple of it.
constexpr int64_t enough_tiles = many_threads * 7 / 8;

double bytes_in(const Node &node) {
  return nominal(frit::bytes_in(node.type, node.shape));
}

double result_bytes(const BandedStage &stage) {
  const Graph &kernel = *stage.fusion.kernel;
  return bytes_in(kernel[kernel.outputs[0].value]);
}

double share_of(const Band &band) {
  return static_cast<double>(band.count) / static_cast<double>(band.units);
}

// Every tile reads them all.
double weight_bytes(const std::vector<BandedStage> &stages) {
  double bytes = 0;
  for (const BandedStage &stage : stages) {
    if (stage.fusion.has(Op::matmul) || stage.fusion.has(Op::convolution)) {
      bytes += bytes_in((*stage.fusion.kernel)[stage.fusion.anchor.value().operands[1]]);
    }
  }
  return bytes;
}

// A stage's band and the next one's are in use together.
double tile_bytes(const std::vector<BandedStage> &stages, const std::vector<Band> &bands) {
  double most = 0;
  double before = 0;
  for (size_t position = 0; position < stages.size(); ++position) {
    const double bytes = result_bytes(stages[position]) * share_of(bands[position]);
    most = std::max(most, before + bytes);
    before = bytes;
  }
  return most;
}

// The tallest bands that fit in the cache, and give every thread a tile.
std::vector<Band> bands_within(const std::vector<BandedStage> &stages, double bytes) {
  const int64_t parts = finest_cut(stages);
  const int64_t units = stages.back().whole.units;
  for (int64_t each = std::max<int64_t>(parts / enough_tiles, 1);;) {
    std::vector<Band> bands = infer_bands(stages, (each * units + parts - 1) / parts);
    const double excess = tile_bytes(stages, bands) / bytes;
    if (each == 1 || excess <= 1) {
      return bands;
    }
    each = std::clamp<int64_t>(std::llround(static_cast<double>(each) / excess), 1,
                               each - 1 - each / 8);
  }
}

Answer choose(const Fusion &fusion) {
  if (fusion.target.as_cpp || fusion.is_users) {
    return "only Frit's own machine code runs in tiles";
  }
  if (!fusion.kernel->symbols().empty()) {
    return "its sizes vary";
  }
  const std::vector<Stage> parts = stages_of(*fusion.kernel);
  std::vector<BandedStage> stages;
  for (size_t position = 0; position < parts.size(); ++position) {
    auto stage = in_bands(parts, position, fusion);
    if (const auto *refusal = std::get_if<std::string>(&stage)) {
      return *refusal;
    }
    stages.push_back(std::get<BandedStage>(std::move(stage)));
  }
  const Machine &machine = *fusion.machine;
  const auto usual = static_cast<int>(machine.cache_bytes >> 10);
  const double cached = 1024.0 * fusion.parameter("tile_kilobytes", {usual, usual / 2, usual * 2});
  if (result_bytes(stages[0]) / static_cast<double>(finest_cut(stages)) > 4.0 * 1024 * usual) {
    return "no band of it is small enough for the cache";
  }
  const double weights = weight_bytes(stages);
  Choice choice{.bands = bands_within(stages, std::max(cached - weights, cached / 4))};
  const auto tiles = static_cast<double>(choice.bands.back().tiles());

  // A halo is computed twice, and a result that stays in the cache is neither written nor read.
  constexpr double ragged_ends = 0.05;  // of a band's arithmetic
  const double spilled = tile_bytes(stages, choice.bands) + weights - cached;
  double saved = -std::max(spilled, 0.0) * tiles;
  std::vector<std::string> descriptions;
  for (size_t position = 0; position < stages.size(); ++position) {
    const BandedStage &stage = stages[position];
    const double repeated = share_of(choice.bands[position]) * tiles - 1 + ragged_ends;
    const double alone = stage.decision.choice.microseconds;
    choice.microseconds += alone + repeated * std::min(alone, arithmetic_time(stage.fusion));
    saved += position + 1 < stages.size() ? 2 * result_bytes(stage) : 0;
    descriptions.push_back(
        fmt::format("{} ({})", stage.decision.family->name, stage.decision.choice.variant));
  }
  choice.microseconds = std::max(choice.microseconds - saved / machine.bytes_per_microsecond,
                                 machine.launch_microseconds);
  // Too few tiles leave threads idle, on some machines.
  choice.microseconds *= std::sqrt(std::max(static_cast<double>(enough_tiles) / tiles, 1.0));
  choice.variant = fmt::format("{} tiles, each through {}", tiles, fmt::join(descriptions, ", "));
  return choice;
}

}  // namespace

const KernelFamily per_tile_family = {.name = "per_tile", .choose = choose, .runs_stages = true};

}  // namespace frit::cpu
