#include "driver/compile.h"

#include <algorithm>
#include <utility>

#include "artifact/artifact.h"
#include "artifact/header.h"
#include "artifact/plan_json.h"
#include "artifact/staging.h"
#include "driver/architecture.h"
#include "driver/boundaries.h"
#include "driver/dump.h"
#include "driver/kernels.h"
#include "driver/settings.h"
#include "driver/source.h"
#include "driver/source_names.h"
#include "driver/specializations.h"
#include "frontend/states.h"
#include "passes/optimize.h"
#include "planner/plan.h"
#include "schedules/machines.h"
#include "system/interrupts.h"
#include "system/temporary_folder.h"

namespace frit {
namespace {

void add_symbols(const std::vector<Graph> &kernels, std::set<std::string> &names) {
  std::ranges::transform(kernels, std::inserter(names, names.end()), symbol_of);
}

// There is none unless something could overrule the cost model, since finding the calls takes time.
CloseCallJudge judge_of(const std::vector<Record> &records, const Target &target,
                        const CompileOptions &options, std::set<std::string> &met) {
  const auto recorded = settings_by_name(records, Record::Subject::boundary, target);
  if (recorded.empty() && !options.reviews) {
    return nullptr;
  }
  return [recorded, &options, &met](const CloseCall &call) {
    // The tuner may have recorded the kernels of either way.
    met.insert(name_of(call));
    add_symbols(call.apart.kernels, met);
    add_symbols(call.fused.kernels, met);
    const auto found = recorded.find(name_of(call));
    const bool is_fused =
        found == recorded.end() ? call.is_fused : is_fused_by(found->second, call);
    return options.reviews ? options.reviews(call, is_fused) : is_fused;
  };
}

}  // namespace

Contents compile_contents(const CompileOptions &options, const KernelCache &cache,
                          CompileReport &report) {
  if (!options.target.architectures.empty()) {
    verify(options.target);  // before a large model is read
  }
  const std::vector<Record> records = read_records(options.records);
  std::set<std::string> met;  // the names that a record could have
  const Plugins plugins = plugins_of(options);
  Dump dump(options);

  auto [model, source_ops, signature, quantization] =
      options.source ? *options.source
                     : load_source(options.model, options.dims, options.with_weights, plugins);
  if (!options.states.empty() && !signature.empty()) {
    fail("--state is not for a PyTorch model, whose state is the buffers that it mutates");
  }
  bind_states(model, options.states);
  const ChosenTarget chosen = choose_target(options.target, model);
  Contents contents{.name = options.name,
                    .target = chosen.target,
                    .source_dims = options.dims,
                    .source_states = options.states};
  contents.source_ops = source_ops;
  contents.signature = signature;
  contents.quantization = quantization;
  dump.source(model, chosen.target);
  contents.source_names = take_source_names(model);
  contents.specializations = add_specializations(model, options.specializations);

  for (Entry &entry : model.entries) {
    entry.graph = optimize(std::move(entry.graph), dump.passes_of(entry.name));
  }

  const auto make_plan = [&](const Model &model, const Target &target, Plan &plan) {
    plan = plan_model(model, machine_for(target),
                      {.fuse = options.fuse, .judge = judge_of(records, target, options, met)});
    check_callable(plan);
    dump.plan(plan, target);
    return apply_records(records, target, plan);
  };
  std::vector<std::vector<Settings>> settings;
  for (const Target &target : one_for_each_architecture(chosen.target)) {
    contents.variants.push_back({target});
    settings.push_back(make_plan(model, target, contents.variants.back().plan));
  }
  const Plan &first_plan = contents.variants.front().plan;
  if (options.with_weights) {
    contents.weights = weights_for(first_plan, model);
  }
  report = {.target = chosen.target,
            .architecture_origin = chosen.origin,
            .source_ops = source_ops,
            .has_weights = contents.weights.has_value()};
  for (const EntryPlan &entry : contents.entries_of(first_plan)) {
    report.launches += entry_launches(entry).size();
  }

  // From here on there are temporary files and child processes, which an interrupt must not leave.
  const DeferredInterrupts interrupts;
  for (size_t index = 0; index < contents.variants.size(); ++index) {
    auto &[target, plan, compiled] = contents.variants[index];
    const KernelBuilder builder(target, plugins, cache, options.uses_vendor_libraries);
    BuiltKernels kernels = build_kernels(plan, settings[index], builder);
    // Only by running does a user's schedule say how it wants its weights packed.
    if (const auto packed = with_packings(model, plan, kernels.compiled, target)) {
      const size_t built = kernels.built;
      settings[index] = make_plan(*packed, target, plan);
      kernels = build_kernels(plan, settings[index], builder);
      kernels.built = std::min(kernels.built + built, kernels.compiled.size());
    }
    compiled = kernels.compiled;
    check_layer_records(records, target, plan, compiled);
    if (!records.empty()) {
      add_symbols(plan.kernels, met);
    }
    dump.kernels(compiled, target);
    report.kernels_built += kernels.built;
    report.kernels_cached += compiled.size() - kernels.built;
  }
  if (const std::string text = unmatched_records(records, chosen.target, met); !text.empty()) {
    options.warns(options.records.string() + ": " + text);
  }
  return contents;
}

CompileReport compile(const CompileOptions &options) {
  check_artifact_name(options.name);
  Staging staging(options.output);
  const KernelCache cache([&] { return staging.workspace(); });
  CompileReport report;
  const Contents contents = compile_contents(options, cache, report);
  const DeferredInterrupts interrupts;
  const TemporaryFolder workspace(cache.workspaces());
  const auto show = [&] {
    if (options.shows_staged) {
      options.shows_staged(staging.folder());
    }
  };
  write_artifact(contents, workspace.path(), staging.folder());
  show();
  staging.seal();
  show();
  staging.publish();
  return report;
}

}  // namespace frit
