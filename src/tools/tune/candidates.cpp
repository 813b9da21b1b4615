#include "tune/candidates.h"

#include <algorithm>
#include <random>
#include <set>

#include "artifact/folder.h"
#include "artifact/libraries.h"
#include "artifact/plan_json.h"
#include "driver/kernels.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/parallel.h"
#include "system/temporary_folder.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;

// If this many draws find nothing new, little or nothing is left.
constexpr int most_draws = 10'000;

// Up to `count` settings that have no outcome yet: `first`, then those that differ from `best` in
// one parameter, then seeded draws of all the parameters. It gives none once nothing is left to
// try. A parameter at its default is left out of a setting.
std::vector<Settings> propose(const Candidates &candidates, const Settings &first,
                              const Settings &best, const std::vector<Outcome> &outcomes,
                              size_t count) {
  std::set<Settings> seen = {{}};
  for (const Outcome &outcome : outcomes) {
    seen.insert(outcome.settings);
  }
  std::vector<Settings> proposals;
  const auto offer = [&](Settings settings) {
    std::erase_if(settings, [&](const auto &setting) {
      const auto values = candidates.find(setting.first);
      return values != candidates.end() && values->second.front() == setting.second;
    });
    if (proposals.size() < count && seen.insert(settings).second) {
      proposals.push_back(settings);
    }
  };
  offer(first);

  // A schedule lists its likelier values first, so every parameter's second comes before any third.
  size_t longest = 0;
  for (const auto &[name, values] : candidates) {
    longest = std::max(longest, values.size());
  }
  for (size_t rank = 0; rank < longest; ++rank) {
    for (const auto &[name, values] : candidates) {
      Settings neighbour = best;
      neighbour[name] = values[std::min(rank, values.size() - 1)];
      offer(neighbour);
    }
  }

  std::mt19937 random(outcomes.size());
  for (int draw = 0; draw < most_draws && proposals.size() < count; ++draw) {
    Settings drawn;
    for (const auto &[name, values] : candidates) {
      drawn[name] = values[random() % values.size()];
    }
    offer(drawn);
  }
  return proposals;
}

// One entry that runs the fragment once for each copy of its weights. Its ports are flat, and one
// more input for each dimension gives that its size.
Plan plan_of(const Fragment &fragment, const Trial &trial) {
  EntryPlan entry{.name = "main", .sequence = {.arena_bytes = fragment.sequence.arena_bytes}};
  for (const TrialBuffer &buffer : trial.buffers) {
    const std::string name = fmt::format("buffer_{}", entry.inputs.size() + entry.outputs.size());
    (buffer.is_output ? entry.outputs : entry.inputs)
        .push_back({name, buffer.type, {trial.elements_of(buffer)}});
  }
  for (int copy = 0; copy < trial.copies; ++copy) {
    for (Launch launch : fragment.sequence.launches) {
      for (Buffer &argument : launch.arguments) {
        if (argument.space == Space::input && trial.buffers[argument.index].is_weight) {
          argument.offset =
              copy * Trial::stride_of(trial.buffers[argument.index]) * bytes_of(argument.type);
        }
      }
      entry.sequence.launches.push_back(launch);
    }
  }
  std::map<std::string, Range> symbols;
  for (const Graph &kernel : fragment.kernels) {
    symbols.merge(kernel.symbols());
  }
  for (const auto &[name, size] : trial.dims) {
    const Dim extent = symbols.contains(name) ? Dim::symbol(name, symbols.at(name)) : size;
    entry.inputs.push_back({"size_" + name, ElementType::u8, {extent}});
  }
  return {.kernels = fragment.kernels, .entries = {entry}};
}

void link(const Variant &variant, const fs::path &library) {
  const Contents contents{
      .name = trial_model_name, .target = variant.target, .variants = {variant}};
  const TemporaryFolder workspace(library.parent_path());
  link_libraries(contents, write_plan(contents), workspace.path());
  fs::rename(workspace.path() / ArtifactFiles(contents.name).shared_library, library);
}

}  // namespace

Variant TrialBuilder::compile(const Subject &subject, const Settings &settings) const {
  const bool is_reversed = subject.is_close_call() && settings == subject.reversal;
  Variant variant{.target = subject.trial.target,
                  .plan = plan_of(is_reversed ? subject.other : subject.usual, subject.trial)};
  const std::vector<Settings> of_kernels =
      subject.is_close_call() ? apply_records(records_, variant.target, variant.plan)
                              : std::vector{settings};
  for (const Graph &kernel : variant.plan.kernels) {
    variant.kernels.push_back(kernels_.build(
        kernels_.job_for(kernel, symbol_of(kernel), of_kernels[variant.kernels.size()])));
  }
  return variant;
}

std::vector<Settings> TrialBuilder::next_candidates(const Subject &subject, const TuningLog &log,
                                                    size_t count) const {
  if (subject.is_close_call()) {
    return log.has(subject.trial, subject.reversal) ? std::vector<Settings>()
                                                    : std::vector{subject.reversal};
  }
  const std::vector<Outcome> outcomes = log.outcomes_of(subject.trial);
  const Settings best = best_of(outcomes).settings;
  // Which parameters there are may depend on the values of others.
  return propose(candidates_of(compile(subject, best).kernels.front()), subject.recorded, best,
                 outcomes, count);
}

void TrialBuilder::build(const Subject &subject, const std::vector<Settings> &candidates,
                         const fs::path &folder, TuningLog &log) const {
  make_folder(folder);
  std::vector<Settings> all = {{}};
  all.insert(all.end(), candidates.begin(), candidates.end());
  std::vector<std::string> failures(all.size());
  run_in_parallel(all.size(), [&](size_t index) {
    try {
      link(compile(subject, all[index]), library_of(folder, index));
    } catch (const Error &error) {
      if (index == 0 || is_interrupted()) {
        throw;
      }
      failures[index] = error.what();
    }
  });

  Trial trial = subject.trial;
  for (size_t index = 0; index < all.size(); ++index) {
    if (failures[index].empty()) {
      fs::rename(library_of(folder, index), library_of(folder, trial.candidates.size()));
      trial.candidates.push_back(all[index]);
    } else {
      log.add(trial, {.settings = all[index], .failure = failures[index]});
    }
  }
  write_trial(folder, trial);
}

}  // namespace frit::tools
