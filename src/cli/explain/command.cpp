#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/description.h"
#include "cli/explain/page.h"
#include "driver/architecture.h"
#include "system/replacing.h"

namespace frit::cli {
namespace {

void print_ports(std::string_view role, const std::vector<Port> &ports) {
  for (const Port &port : ports) {
    fmt::print("  {} {}: {}{}\n", role, port.name, name_of(port.type), text_of(port.shape));
  }
}

// Most families refuse for one reason, which is given once.
void print_refusals(const Verdict &verdict) {
  std::map<std::string, std::vector<std::string>> families;
  for (const std::string &refusal : verdict.refusals) {
    const size_t colon = refusal.find(": ");
    families[refusal.substr(colon + 2)].push_back(refusal.substr(0, colon));
  }
  for (const auto &[reason, names] : families) {
    fmt::print("     not {}: {}\n", listed(names), reason);
  }
}

void print_times(const Description::Entry &entry) {
  std::map<std::string, std::pair<double, size_t>> families;
  for (const Description::Kernel &kernel : entry.kernels) {
    auto &[microseconds, count] = families[kernel.launch.verdict.family];
    microseconds += kernel.launch.verdict.microseconds;
    ++count;
  }
  families.erase("");
  for (const auto &[name, total] : families) {
    fmt::print("  {}: about {:.1f} µs in {}\n", name, total.first, counted(total.second, "kernel"));
  }
}

void print_kernel(size_t number, const Description::Kernel &kernel) {
  const Launch &launch = kernel.launch;
  fmt::print("\n  {}. {}{}, {}\n", number, launch.kind, launch.in_place ? " in place" : "",
             kernel.symbol);
  if (const Verdict &verdict = launch.verdict; !verdict.family.empty()) {
    fmt::print("     family: {}, {}; about {:.1f} µs\n", verdict.family, verdict.variant,
               verdict.microseconds);
    print_refusals(verdict);
  }
  if (!launch.ops.empty()) {
    fmt::print("     ops: {}\n", listed(launch.ops));
  }
  if (!launch.layers.empty()) {
    fmt::print("     layers: {}\n", listed(launch.layers));
  }
  for (const Boundary &boundary : launch.boundaries) {
    fmt::print("     boundary from {} to {}: {}\n", boundary.value, boundary.reader,
               boundary.reason);
  }
}

void print_summary(const Description::Entry &entry) {
  fmt::print("\nEntry {}: {}\n", entry.name, counted(entry.kernels.size(), "kernel"));
  for (const auto &[name, range] : entry.dims) {
    fmt::print("  dim {}: {}..{}\n", name, range.min,
               range.max == Range::unbounded ? "" : std::to_string(range.max));
  }
  print_ports("input", entry.inputs);
  print_ports("output", entry.outputs);
  print_times(entry);
}

}  // namespace

void explain_command(const ExplainOptions &options) {
  const Description model = describe_artifact(options.artifact);
  if (!options.html.empty()) {
    replace_file(options.html, page_of(model, options));
    fmt::print("Wrote {}\n", options.html.string());
    return;
  }
  fmt::print("{}: {}, for {} {} in {}\n", model.name, counted(model.source_ops, "source op"),
             name_of(model.target), architectures_text(model.target),
             name_of(model.target.precision));
  fmt::print("Memory: arena {}, prepared weights {}, state {}\n",
             model.arena_bytes ? "up to " + size_text(*model.arena_bytes) : "as the shapes need",
             size_text(model.prepared_bytes), size_text(model.state_bytes));
  for (const Description::Entry &entry : model.entries) {
    print_summary(entry);
  }
  for (const Description::Entry &entry : model.entries) {
    fmt::print("\nKernels of {}\n", entry.name);
    for (size_t index = 0; index < entry.kernels.size(); ++index) {
      print_kernel(index + 1, entry.kernels[index]);
    }
  }
}

}  // namespace frit::cli
