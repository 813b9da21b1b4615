#include "explain/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/timeline.h"

namespace frit::tools {
namespace {

// A decoder may have a hundred inputs, and the summary is for one screen.
constexpr size_t ports_in_summary = 4;

std::string ports_text(const std::string &role, const std::vector<Port> &ports, size_t most) {
  std::string text;
  for (size_t index = 0; index < std::min(ports.size(), most); ++index) {
    const Port &port = ports[index];
    text += fmt::format("  {} {}: {}\n", role, port.name, signature_of(port.type, port.shape));
  }
  return ports.size() <= most ? text
                              : text + fmt::format("  and {}, listed below\n",
                                                   counted(ports.size() - most, "more " + role));
}

std::string times_text(const Description::Entry &entry) {
  struct Family {
    std::string name;
    double microseconds = 0;
    size_t kernels = 0;
  };
  std::vector<Family> families;
  double total = 0;
  for (const Description::Kernel &kernel : entry.kernels) {
    const Verdict &verdict = kernel.launch.verdict;
    auto family = std::ranges::find(families, verdict.family, &Family::name);
    if (family == families.end()) {
      family = families.insert(family, {verdict.family});
    }
    family->microseconds += verdict.microseconds;
    ++family->kernels;
    total += verdict.microseconds;
  }
  if (total == 0) {
    return "";
  }
  std::string sizes;
  for (const auto &[name, range] : entry.dims) {
    sizes += fmt::format("{} {}={}", sizes.empty() ? " at" : ",", name, usual_size(range));
  }
  std::string text = fmt::format("  predicted time{}: {:.1f} µs\n", sizes, total);
  std::ranges::sort(families, {}, [](const Family &family) {
    return std::pair(-family.microseconds, family.name);
  });
  for (const auto &[name, microseconds, kernels] : families) {
    text += fmt::format("    {:<12} {:>3.0f}% {:>10.1f} µs in {}\n", name,
                        100 * microseconds / total, microseconds, counted(kernels, "kernel"));
  }
  return text;
}

std::string overlap_text(const Description::Entry &entry) {
  if (entry.collectives.empty()) {
    return "";
  }
  std::vector<double> times;
  double apart = 0;
  for (const Description::Kernel &kernel : entry.kernels) {
    apart += times.emplace_back(kernel.launch.verdict.microseconds);
  }
  double link = 0;
  for (const Description::Collective &collective : entry.collectives) {
    link += collective.microseconds;
  }
  const double together = Timeline(entry, times).end;
  return fmt::format("  with {}: {:.1f} µs, and kernels hide {:.1f} of their {:.1f}\n",
                     counted(entry.collectives.size(), "collective"), together,
                     std::max(apart + link - together, 0.0), link);
}

// How much faster than one core so many would be, if a kernel's tasks were equal and nothing else
// held them up.
double speed_up(const Description::Entry &entry, int64_t cores) {
  double alone = 0;
  double together = 0;
  for (const auto &[symbol, launch, tasks] : entry.kernels) {
    const int64_t rounds = (tasks + cores - 1) / cores;
    alone += launch.verdict.microseconds;
    together +=
        launch.verdict.microseconds * static_cast<double>(rounds) / static_cast<double>(tasks);
  }
  return alone / together;
}

std::string cores_text(const Description::Entry &entry) {
  const auto has_tasks = [](const Description::Kernel &kernel) { return kernel.tasks > 0; };
  if (entry.kernels.empty() || !std::ranges::all_of(entry.kernels, has_tasks)) {
    return "";
  }
  return fmt::format("  its tasks allow {:.1f} times one core's speed on 16, and {:.1f} on 64\n",
                     speed_up(entry, 16), speed_up(entry, 64));
}

std::string summary_of(const Description::Entry &entry) {
  std::string text =
      fmt::format("\nEntry {}: {}\n", entry.name, counted(entry.kernels.size(), "kernel"));
  for (const auto &[name, range] : entry.dims) {
    text += fmt::format("  dim {}: {}..{}\n", name, range.min,
                        range.max == Range::unbounded ? "" : std::to_string(range.max));
  }
  if (!entry.data_dims.empty()) {
    text += fmt::format("  a call binds {}; a kernel of a loop or a branch counts once\n",
                        counted(entry.data_dims.size(), "more dimension"));
  }
  return text + ports_text("input", entry.inputs, ports_in_summary) +
         ports_text("output", entry.outputs, ports_in_summary) + times_text(entry) +
         overlap_text(entry) + cores_text(entry);
}

std::string verdict_text(const Verdict &verdict) {
  std::string text = fmt::format("     family: {}, {}; about {:.1f} µs\n", verdict.family,
                                 verdict.variant, verdict.microseconds);
  // Most families refuse for one reason, which is given once.
  std::map<std::string, std::vector<std::string>> families;
  for (const std::string &refusal : verdict.refusals) {
    const size_t colon = refusal.find(": ");
    families[refusal.substr(colon + 2)].push_back(refusal.substr(0, colon));
  }
  for (const auto &[reason, names] : families) {
    text += fmt::format("     not {}: {}\n", listed(names), reason);
  }
  return text;
}

std::string kernel_text(size_t number, const Description::Kernel &kernel) {
  const Launch &launch = kernel.launch;
  std::string text = fmt::format("\n  {}. {}{}, {}\n", number, launch.kind,
                                 launch.in_place ? " in place" : "", kernel.symbol);
  text += launch.verdict.family.empty() ? "" : verdict_text(launch.verdict);
  if (kernel.tasks > 0) {
    text += fmt::format("     tasks: {}, each about {:.1f} µs of that time\n", kernel.tasks,
                        launch.verdict.microseconds / static_cast<double>(kernel.tasks));
  }
  text += launch.ops.empty() ? "" : fmt::format("     ops: {}\n", listed(launch.ops));
  text += launch.layers.empty() ? "" : fmt::format("     layers: {}\n", listed(launch.layers));
  for (const auto &[value, reader, reason] : launch.boundaries) {
    text += fmt::format("     boundary from {} to {}: {}\n", value, reader, reason);
  }
  return text;
}

}  // namespace

std::string explain(const Description &artifact) {
  std::string text = fmt::format(
      "{}: {}, for {}\nMemory: weights {}, prepared weights {}, state {}, arena {}\n",
      artifact.name, counted(artifact.source_ops, "source op"), target_text(artifact),
      size_text(bytes_in(artifact.weights)), size_text(artifact.prepared_bytes),
      size_text(artifact.state_bytes),
      artifact.arena_bytes ? "up to " + size_text(*artifact.arena_bytes) : "as the shapes need");
  text += artifact.quantization.empty() ? "" : artifact.quantization + "\n";
  for (const Description::Entry &entry : artifact.entries) {
    text += summary_of(entry);
  }
  text += artifact.quantized_layers.empty() ? "" : "\nTypes of the layers\n";
  for (const auto &[name, types, error] : artifact.quantized_layers) {
    text += fmt::format("  {}: {}{}\n", name, types,
                        error ? fmt::format("; alone it adds an error of {:.1e}", *error) : "");
  }
  for (const Description::Entry &entry : artifact.entries) {
    if (const size_t most = std::max(entry.inputs.size(), entry.outputs.size());
        most > ports_in_summary) {
      text += fmt::format("\nInputs and outputs of {}\n", entry.name) +
              ports_text("input", entry.inputs, most) + ports_text("output", entry.outputs, most);
    }
    text += entry.collectives.empty() ? "" : fmt::format("\nCollectives of {}\n", entry.name);
    for (const Description::Collective &each : entry.collectives) {
      const size_t beside = each.wait - each.start;
      text += fmt::format("  {}, about {:.1f} µs, after kernel {}, beside {}\n", each.what,
                          each.microseconds, each.start,
                          beside > 0 ? "the next " + counted(beside, "kernel") : "none");
    }
    text += fmt::format("\nKernels of {}\n", entry.name);
    for (size_t index = 0; index < entry.kernels.size(); ++index) {
      text += kernel_text(index + 1, entry.kernels[index]);
    }
  }
  return text;
}

}  // namespace frit::tools
