#include "explain/page.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "explain/figures.h"
#include "explain/listings.h"
#include "ir/error.h"
#include "system/files.h"

namespace frit {

extern const char *const page_style;

namespace tools {
namespace {

namespace fs = std::filesystem;

struct TracedLaunch {
  std::string symbol;
  double microseconds = 0;
  SymbolValues dims;
};

std::vector<TracedLaunch> read_trace(const fs::path &file) {
  std::vector<TracedLaunch> launches;
  try {
    const nlohmann::json trace = nlohmann::json::parse(read_file(file));
    for (const nlohmann::json &event : trace.at("traceEvents")) {
      if (event.value("cat", "") == "collective") {
        continue;
      }
      const nlohmann::json &details = event.at("args");
      launches.push_back(
          {details.at("kernel"), event.at("dur"), details.value("dims", SymbolValues())});
    }
  } catch (const nlohmann::json::exception &error) {
    fail("{} is not a trace of `frit bench`: {}", file.string(), error.what());
  }
  return launches;
}

// Empty unless the trace is of this entry.
std::vector<double> times_of(const Description::Entry &entry,
                             const std::vector<TracedLaunch> &trace) {
  std::vector<double> times;
  if (std::ranges::equal(entry.kernels, trace, {}, &Description::Kernel::symbol,
                         &TracedLaunch::symbol)) {
    std::ranges::transform(trace, std::back_inserter(times), &TracedLaunch::microseconds);
  }
  return times;
}

std::string tile(const std::string &figure, const std::string &caption) {
  return fmt::format("<div><b>{}</b>{}</div>\n", figure, caption);
}

std::string bytes_text(double bytes) {
  return size_text(std::llround(bytes));
}

std::string tiles_of(const EntryView &view) {
  size_t ops = 0;
  double unfused = 0;
  double fused = 0;
  for (size_t launch = 0; launch < view.flow.steps.size(); ++launch) {
    ops += view.entry.kernels[launch].launch.ops.size();
    unfused += view.flow.steps[launch].work.unfused_bytes;
    fused += view.flow.steps[launch].work.bytes;
  }
  std::string tiles = tile(fmt::format("{} → {}", ops, view.flow.steps.size()),
                           "ops, and the kernels they fuse into");
  tiles += tile(fmt::format("{} → {}", bytes_text(unfused), bytes_text(fused)),
                "traffic, before fusion and after");
  tiles += tile(size_text(view.flow.arena_bytes), "arena");
  if (!view.microseconds.empty()) {
    const double total = std::reduce(view.microseconds.begin(), view.microseconds.end());
    tiles += tile(fmt::format("{:.0f} µs", total), "in all kernels, as traced");
  }
  return "<div class=\"tiles\">" + tiles + "</div>\n";
}

// The launches that are folded into this one's row.
std::string repeats_of(const EntryView &view, size_t launch, const Run &run) {
  std::string items;
  for (size_t time = 1; time < run.times; ++time) {
    const size_t repeat = launch + time * run.length;
    items += fmt::format(
        "<li>{}. {}{}</li>", repeat + 1, escaped(listed(view.entry.kernels[repeat].launch.layers)),
        view.microseconds.empty() ? "" : fmt::format(": {:.1f} µs", view.microseconds[repeat]));
  }
  return items.empty() ? ""
                       : fmt::format("<details><summary>{}</summary><ul>{}</ul></details>\n",
                                     counted(run.times - 1, "repeat"), items);
}

std::string card_of(const EntryView &view, size_t launch, const Run &run,
                    const Description &artifact, const fs::path &dump) {
  const auto &[symbol, described, tasks] = view.entry.kernels[launch];
  const Work &work = view.flow.steps[launch].work;
  std::string card = fmt::format(
      "<h3>{}. {}{}</h3><p><code>{}</code></p><p>{}: {:.2f} MFLOP and {} of traffic, which would "
      "be {} unfused.</p>\n",
      launch + 1, escaped(described.kind), described.in_place ? ", in place" : "", escaped(symbol),
      work.shape, work.operations / 1e6, bytes_text(work.bytes), bytes_text(work.unfused_bytes));
  card += "<h4>Source layers</h4><ul>";
  for (const std::string &layer : described.layers) {
    card += "<li>" + escaped(layer) + "</li>";
  }
  card += described.boundaries.empty() ? "</ul><ul>" : "</ul><h4>Why it ends here</h4><ul>";
  for (const auto &[value, reader, reason] : described.boundaries) {
    card += fmt::format("<li>{}<br><span class=\"note\">{} → {}</span></li>", escaped(reason),
                        escaped(value), escaped(reader));
  }
  card += "</ul>" + repeats_of(view, launch, run) +
          listing("Graph", artifact.graphs.at(symbol), true) + code_of(artifact, symbol, dump);
  return fmt::format("<article id=\"{}\">{}</article>\n", view.id_of(launch), card);
}

std::string section_of(const EntryView &view, const Description &artifact, const fs::path &dump) {
  std::string sizes;
  for (const auto &[name, size] : view.flow.dims) {
    sizes += fmt::format("{} {} = {}", sizes.empty() ? ", at" : ",", name, size);
  }
  std::string cards;
  for (const Run &run : view.runs) {
    for (size_t launch = run.first; launch < run.first + run.length; ++launch) {
      cards += card_of(view, launch, run, artifact, dump);
    }
  }
  return fmt::format(R"(<section><h2>Entry {}{}</h2>
{}<p class="note">The arena: launches from left to right, and bytes from the bottom up.</p>
{}
<div class="panes">{}<aside>{}<p class="note hint">Click a kernel.</p></aside></div></section>
)",
                     escaped(view.entry.name), escaped(sizes), tiles_of(view), draw_arena(view),
                     draw_kernels(view), cards);
}

}  // namespace

std::string page_of(const Description &artifact, const PageOptions &options) {
  if (!options.dump.empty() && !fs::is_directory(options.dump / "kernels")) {
    fail("{} is not a dump of `frit compile`", options.dump.string());
  }
  const auto trace =
      options.trace.empty() ? std::vector<TracedLaunch>() : read_trace(options.trace);
  std::string sections;
  bool is_traced = false;
  for (const Description::Entry &entry : artifact.entries) {
    const std::vector<double> times = times_of(entry, trace);
    SymbolValues dims;
    for (size_t launch = 0; launch < times.size(); ++launch) {
      dims.insert(trace[launch].dims.begin(), trace[launch].dims.end());
    }
    const EntryView view{entry, flow_of(artifact, entry, dims), fold_repeats(entry.kernels), times};
    is_traced = is_traced || !view.microseconds.empty();
    sections += section_of(view, artifact, options.dump);
  }
  if (!trace.empty() && !is_traced) {
    fail("{} is a trace of other kernels than the artifact's", options.trace.string());
  }
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{0}</title><style>{1}</style>
<h1>{0} <span class="note">for {2}</span></h1>
{3}</html>
)",
                     escaped(artifact.name), page_style, escaped(target_text(artifact)), sections);
}

}  // namespace tools
}  // namespace frit
