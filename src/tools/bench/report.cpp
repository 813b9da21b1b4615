#include "bench/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "harness/loaded_call.h"
#include "harness/timeline.h"
#include "system/replacing.h"

namespace frit::tools {
namespace {

using Json = nlohmann::ordered_json;

// All the launches of one kernel.
struct Row {
  const TimedLaunch *first = nullptr;
  int launches = 0;
  double microseconds = 0;
  double floor = 0;        // the least time that their work could take
  const char *bound = "";  // the ceiling that sets it

  bool is_slow() const { return 5 * floor < microseconds; }
};

std::vector<Row> rows_of(const Measurement &measured) {
  const Ceilings &ceilings = *measured.ceilings;
  std::map<std::string, size_t> positions;
  std::vector<Row> rows;
  for (const TimedLaunch &launch : measured.launches) {
    if (positions.try_emplace(launch.symbol, rows.size()).second) {
      rows.push_back({.first = &launch});
    }
    const Work &work = launch.work;
    const auto peak = ceilings.operations.find(work.unit);
    const double computing = peak == ceilings.operations.end() ? 0 : work.operations / peak->second;
    const double moving = work.bytes / ceilings.bytes;
    Row &row = rows[positions.at(launch.symbol)];
    ++row.launches;
    row.microseconds += launch.microseconds;
    row.floor += std::max(moving, computing);
    row.bound = moving >= computing ? "memory" : "FLOPs";
  }
  std::ranges::sort(rows, {},
                    [](const Row &row) { return std::tuple(-row.microseconds, row.first); });
  return rows;
}

double percentile(const Measurement &measured, size_t rank) {
  return measured.microseconds[measured.microseconds.size() * rank / 100];
}

std::string percent(double part, double whole) {
  return whole > 0 ? fmt::format("{:.0f}%", 100 * part / whole) : "-";
}

const char *type_of(Unit unit) {
  return unit == Unit::vectors ? "f32" : unit == Unit::tf32_cores ? "tf32" : "bf16";
}

std::string dumped(const Json &json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string kernel_table(const std::vector<Row> &rows, const Ceilings &ceilings) {
  std::string text = fmt::format("ceilings: {:.1f} GB/s", ceilings.bytes / 1e3);
  for (const auto &[unit, operations] : ceilings.operations) {
    text += fmt::format(", {:.0f} GFLOP/s in {}", operations / 1e3, type_of(unit));
  }
  text += ceilings.operations.empty() ? "; the peak FLOP/s could not be measured\n" : "\n";

  double total = 0;
  double floors = 0;
  double slow = 0;
  for (const Row &row : rows) {
    total += row.microseconds;
    floors += row.floor;
    slow += row.is_slow() ? row.microseconds : 0;
  }
  constexpr const char *columns = "{:>5} {:>5} {:>9} {:>9} {:>9} {:>5}{:1} {:<6}  {}\n";
  text += fmt::format(columns, "share", "count", "us each", "MB", "MFLOP", "roof", "", "",
                      "kernel, shape, first layer");
  for (const Row &row : rows) {
    const TimedLaunch &first = *row.first;
    text += fmt::format(columns, percent(row.microseconds, total), row.launches,
                        fmt::format("{:.2f}", row.microseconds / row.launches),
                        fmt::format("{:.3f}", first.work.bytes / 1e6),
                        fmt::format("{:.2f}", first.work.operations / 1e6),
                        percent(row.floor, row.microseconds), row.is_slow() ? "!" : "", row.bound,
                        fmt::format("{} {} {}", first.symbol, first.work.shape,
                                    first.layers.empty() ? "" : first.layers.front()));
  }
  text += fmt::format("kernels sum to {:.1f} us, and their floors to {:.1f} us\n", total, floors);
  if (slow > 0) {
    text += fmt::format("! under a fifth of the roofline: {}, with {} of the time\n",
                        counted(std::ranges::count_if(rows, &Row::is_slow), "kernel"),
                        percent(slow, total));
  }
  return text;
}

}  // namespace

std::string report_as_text(const Measurement &measured) {
  const Description &artifact = measured.artifact;
  std::string notes = measured.threads > 0 ? ", on " + counted(measured.threads, "thread") : "";
  notes += measured.has_made_up_weights ? ", with made-up weights" : "";
  notes += artifact.entries[measured.entry].collectives.empty() ? "" : ", with no other rank";
  const double median = percentile(measured, 50);
  return call_text(artifact, artifact.entries[measured.entry], measured.inputs, notes) +
         fmt::format(
             "median {:.1f} us, fastest {:.1f} us, 90th percentile {:.1f} us, of {} calls\n"
             "{:.{}f} calls a second\n",
             median, percentile(measured, 0), percentile(measured, 90),
             measured.microseconds.size(), 1e6 / median, median > 1e4 ? 2 : 0) +
         (measured.ceilings ? kernel_table(rows_of(measured), *measured.ceilings) : "");
}

std::string report_as_json(const Measurement &measured) {
  const Description &artifact = measured.artifact;
  Json json = {{"name", artifact.name},
               {"entry", artifact.entries[measured.entry].name},
               {"target", name_of(artifact.target)},
               {"architectures", artifact.target.architectures},
               {"precision", name_of(artifact.target.precision)},
               {"threads", measured.threads > 0 ? Json(measured.threads) : Json()},
               {"made_up_weights", measured.has_made_up_weights},
               {"inputs", Json::object()},
               {"calls", measured.microseconds.size()},
               {"median_us", percentile(measured, 50)},
               {"fastest_us", percentile(measured, 0)},
               {"p90_us", percentile(measured, 90)},
               {"calls_per_second", 1e6 / percentile(measured, 50)}};
  for (const auto &[name, input] : measured.inputs) {
    json["inputs"][name] = {{"type", name_of(input.type())}, {"shape", input.extents()}};
  }
  if (measured.ceilings) {
    json["ceilings"] = {{"bytes_per_us", measured.ceilings->bytes},
                        {"flops_per_us", Json::object()}};
    for (const auto &[unit, operations] : measured.ceilings->operations) {
      json["ceilings"]["flops_per_us"][type_of(unit)] = operations;
    }
    json["kernels"] = Json::array();
    for (const Row &row : rows_of(measured)) {
      json["kernels"].push_back({{"symbol", row.first->symbol},
                                 {"layers", row.first->layers},
                                 {"shape", row.first->work.shape},
                                 {"count", row.launches},
                                 {"us", row.microseconds / row.launches},
                                 {"floor_us", row.floor / row.launches},
                                 {"bound", row.bound},
                                 {"slow", row.is_slow()},
                                 {"bytes", row.first->work.bytes},
                                 {"flops", row.first->work.operations}});
    }
  }
  return dumped(json);
}

void write_trace(const std::filesystem::path &file, const Description::Entry &entry,
                 const std::vector<TimedLaunch> &launches) {
  std::vector<double> times(entry.kernels.size());
  for (const TimedLaunch &launch : launches) {
    times.resize(std::max(times.size(), launch.position + 1));
    times[launch.position] = launch.microseconds;
  }
  const Timeline timeline(entry, times);
  Json events = Json::array();
  for (const auto &[symbol, layers, work, microseconds, dims, position] : launches) {
    events.push_back({{"name", layers.empty() ? symbol : layers.front()},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", timeline.kernels[position]},
                      {"dur", microseconds},
                      {"args",
                       {{"kernel", symbol},
                        {"layers", layers},
                        {"dims", dims},
                        {"shape", work.shape},
                        {"bytes", work.bytes},
                        {"flops", work.operations}}}});
  }
  for (size_t index = 0; index < timeline.collectives.size(); ++index) {
    events.push_back({{"name", entry.collectives[index].what + ", as predicted"},
                      {"cat", "collective"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 2},
                      {"ts", timeline.collectives[index]},
                      {"dur", entry.collectives[index].microseconds}});
  }
  replace_file(file, dumped({{"traceEvents", events}, {"displayTimeUnit", "ns"}}));
}

}  // namespace frit::tools
