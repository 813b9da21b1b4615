#include <fmt/core.h>

#include <chrono>

#include "cli/commands.h"
#include "cli/description.h"
#include "driver/architecture.h"

namespace frit::cli {

void compile_command(const CompileOptions &options) {
  const auto start = std::chrono::steady_clock::now();
  const CompileReport report = compile(options);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const std::string &origin = report.architecture_origin;
  fmt::print("Compiled {} for {} {}{} in {}\n", options.model.string(), name_of(report.target),
             architectures_text(report.target), origin.empty() ? "" : " (" + origin + ")",
             name_of(report.target.precision));
  fmt::print("{} in {}; {} built, {} from the cache; {:.1f} s\n", counted(report.source_ops, "op"),
             counted(report.launches, "kernel"), report.kernels_built, report.kernels_cached,
             seconds.count());
  fmt::print("Wrote {}{}\n", options.output.string(),
             report.has_weights ? "" : ", without weights");
}

}  // namespace frit::cli
