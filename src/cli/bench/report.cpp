#include "cli/bench/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "system/replacing.h"

namespace frit::cli {
namespace {

struct Row {
  const TimedLaunch *first = nullptr;
  int launches = 0;
  double microseconds = 0;  // of them all
};

std::vector<Row> rows_of(const std::vector<TimedLaunch> &launches) {
  std::map<std::string, size_t> positions;
  std::vector<Row> rows;
  for (const TimedLaunch &launch : launches) {
    if (positions.try_emplace(launch.symbol, rows.size()).second) {
      rows.push_back({.first = &launch});
    }
    Row &row = rows[positions.at(launch.symbol)];
    ++row.launches;
    row.microseconds += launch.microseconds;
  }
  std::ranges::sort(rows, {},
                    [](const Row &row) { return std::tuple(-row.microseconds, row.first); });
  return rows;
}

// The least time that the work could take, and which ceiling sets it.
std::pair<double, const char *> floor_of(const Work &work, const Ceilings &ceilings) {
  const auto peak = ceilings.operations.find(work.unit);
  const double computing = peak == ceilings.operations.end() ? 0 : work.operations / peak->second;
  const double moving = work.bytes / ceilings.bytes;
  return moving >= computing ? std::pair(moving, "memory") : std::pair(computing, "FLOPs");
}

std::string percent(double part, double whole) {
  return whole > 0 ? fmt::format("{:.0f}%", 100 * part / whole) : "-";
}

void print_ceilings(const Ceilings &ceilings) {
  fmt::print("ceilings: {:.1f} GB/s", ceilings.bytes / 1e3);
  for (const auto &[unit, operations] : ceilings.operations) {
    const char *name = unit == Unit::vectors ? "f32" : unit == Unit::tf32_cores ? "tf32" : "bf16";
    fmt::print(", {:.0f} GFLOP/s in {}", operations / 1e3, name);
  }
  fmt::print("{}\n", ceilings.operations.empty() ? "; the peak FLOP/s could not be measured" : "");
}

}  // namespace

void print_kernel_table(const std::vector<TimedLaunch> &launches, const Ceilings &ceilings) {
  double total = 0;
  double total_floor = 0;
  for (const TimedLaunch &launch : launches) {
    total += launch.microseconds;
    total_floor += floor_of(launch.work, ceilings).first;
  }
  print_ceilings(ceilings);
  constexpr const char *columns = "{:>5} {:>5} {:>9} {:>9} {:>9} {:>5} {:<6}  {}\n";
  fmt::print(columns, "share", "count", "us each", "MB", "MFLOP", "roof", "",
             "kernel, shape, first layer");
  for (const auto &[first, count, microseconds] : rows_of(launches)) {
    const auto [floor, bound] = floor_of(first->work, ceilings);
    fmt::print(columns, percent(microseconds, total), count,
               fmt::format("{:.2f}", microseconds / count),
               fmt::format("{:.3f}", first->work.bytes / 1e6),
               fmt::format("{:.2f}", first->work.operations / 1e6),
               percent(floor * count, microseconds), bound,
               fmt::format("{} {} {}", first->symbol, first->work.shape,
                           first->layers.empty() ? "" : first->layers.front()));
  }
  fmt::print("kernels sum to {:.1f} us, and their floors to {:.1f} us\n", total, total_floor);
}

void write_trace(const std::filesystem::path &file, const std::vector<TimedLaunch> &launches) {
  using Json = nlohmann::ordered_json;
  Json events = Json::array();
  double now = 0;
  for (const auto &[symbol, layers, work, microseconds, dims] : launches) {
    events.push_back({{"name", layers.empty() ? symbol : layers.front()},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", now},
                      {"dur", microseconds},
                      {"args",
                       {{"kernel", symbol},
                        {"layers", layers},
                        {"dims", dims},
                        {"shape", work.shape},
                        {"bytes", work.bytes},
                        {"flops", work.operations}}}});
    now += microseconds;
  }
  const Json trace = {{"traceEvents", events}, {"displayTimeUnit", "ns"}};
  replace_file(file, trace.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace frit::cli
