#include "driver/compile.h"

#include <utility>

#include "artifact/artifact.h"
#include "artifact/folder.h"
#include "artifact/header.h"
#include "artifact/plan_json.h"
#include "driver/architecture.h"
#include "driver/dump.h"
#include "driver/kernel_cache.h"
#include "driver/kernels.h"
#include "driver/settings.h"
#include "driver/source.h"
#include "passes/optimize.h"
#include "planner/plan.h"
#include "system/interrupts.h"
#include "system/temporary_folder.h"

namespace frit {

CompileReport compile(const CompileOptions &options) {
  check_artifact_name(options.name);
  check_destination(options.output);
  const ChosenTarget chosen = choose_target(options.target);
  Contents contents{.name = options.name, .target = chosen.target};
  const std::vector<Record> records = records_with(options.records);
  Dump dump(options);

  auto [model, source_ops, signature] =
      load_source(options.model, options.dims, options.with_weights);
  contents.source_ops = source_ops;
  contents.signature = signature;
  dump.source(model, chosen.target);

  for (Entry &entry : model.entries) {
    entry.graph = optimize(std::move(entry.graph), dump.passes_of(entry.name));
  }

  contents.plan = plan_model(model, {.target = chosen.target, .fuse = options.fuse});
  check_callable(contents.plan);
  dump.plan(contents.plan);
  const std::vector<Settings> settings = apply_records(records, chosen.target, contents.plan);
  if (options.with_weights) {
    contents.weights = weights_for(contents.plan, model);
  }

  // From here on there are temporary files and child processes, which an interrupt must not leave.
  const DeferredInterrupts interrupts;
  const KernelCache cache;
  const BuiltKernels kernels = build_kernels(contents.plan.kernels, settings, chosen.target, cache);
  check_layer_records(records, chosen.target, contents.plan, kernels.compiled);
  contents.kernels = kernels.compiled;
  dump.kernels(contents.kernels);

  const TemporaryFolder workspace(cache.workspaces());
  write_artifact(contents, workspace.path(), options.output);

  CompileReport report{.target = chosen.target,
                       .architecture_origin = chosen.origin,
                       .source_ops = source_ops,
                       .kernels_built = kernels.built,
                       .kernels_cached = kernels.compiled.size() - kernels.built,
                       .has_weights = contents.weights.has_value()};
  for (const EntryPlan &entry : contents.plan.entries) {
    report.launches += entry.sequence.launches.size();
  }
  return report;
}

}  // namespace frit
