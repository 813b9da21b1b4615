#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "cli/commands.h"
#include "cli/description.h"
#include "cli/tune/findings.h"
#include "cli/tune/search.h"
#include "cli/tune/subjects.h"
#include "cli/tune/timing.h"
#include "driver/architecture.h"
#include "driver/progress.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/parallel.h"
#include "system/temporary_folder.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;

// Fewer would spend too much of a trial on starting its process.
constexpr size_t min_candidates = 4;

// The clock and the files of one `frit tune`.
class Tuning {
 public:
  explicit Tuning(const TuneOptions &options)
      : options_(options),
        log_(options.records.string() + ".log"),
        progress_("Tuning, in seconds", options.budget) {}

  TuningLog &log() { return log_; }

  bool has_time() {
    check_interrupts();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start_;
    progress_.advance_to(static_cast<size_t>(seconds.count()));
    return seconds.count() < options_.budget;
  }

  // Returns false if the kernel cannot be timed. The records are written after every trial.
  bool time(const fs::path &folder) {
    const Trial trial = read_trial(folder);
    try {
      time_trial(folder, log_, options_.patience);
    } catch (const UntimedKernel &error) {
      untimed_.insert(error.what());
      return false;
    }
    note(trial);
    return true;
  }

  void note(const Trial &trial) {
    const auto is_same = [&](const Trial &other) {
      return other.subject.name == trial.subject.name;
    };
    if (!log_.outcomes_of(trial).empty() && std::ranges::none_of(kernels_, is_same)) {
      kernels_.push_back(trial);
    }
    write_findings(options_.records, {trial}, log_);
  }

  void report() {
    progress_.wipe();
    if (kernels_.empty() && !untimed_.empty()) {
      throw Error(*untimed_.begin());
    }
    for (const std::string &reason : untimed_) {
      fmt::print(stderr, "frit: {}\n", reason);
    }
    write_findings(options_.records, kernels_, log_);
    print_findings(kernels_, log_);
    fmt::print("Wrote {}\n", options_.records.string());
  }

 private:
  const TuneOptions &options_;
  TuningLog log_;
  ProgressBar progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Trial> kernels_;
  std::set<std::string> untimed_;
};

// A kernel's claim on the next trial is its share of a call, and falls with each that it has had.
double claim_of(const Subject &subject, const TuningLog &log) {
  const std::vector<Outcome> outcomes = log.outcomes_of(subject.trial);
  const double timed = best_of(outcomes).microseconds * subject.trial.uses;
  return (timed > 0 ? timed : subject.estimate) / static_cast<double>(outcomes.size() + 1);
}

std::vector<Settings> next_candidates(const Subject &subject, const KernelBuilder &builder,
                                      const TuningLog &log, size_t count) {
  const std::vector<Outcome> outcomes = log.outcomes_of(subject.trial);
  const Settings best = best_of(outcomes).settings;
  // Which parameters there are may depend on the values of others.
  return propose(candidates_of(build_candidate(subject, best, builder)), subject.recorded, best,
                 outcomes, count);
}

void search(std::vector<Subject> subjects, const KernelBuilder &builder,
            const TuneOptions &options) {
  Tuning tuning(options);
  for (const Subject &subject : subjects) {
    tuning.note(subject.trial);
  }
  const size_t count = options.candidates.value_or(std::max(core_count(), min_candidates));
  const auto claim = [&](const Subject &subject) { return claim_of(subject, tuning.log()); };
  while (!subjects.empty() && tuning.has_time()) {
    const auto subject = std::ranges::max_element(subjects, {}, claim);
    const std::vector<Settings> candidates =
        next_candidates(*subject, builder, tuning.log(), count);
    const TemporaryFolder folder(builder.cache().workspaces());
    if (!candidates.empty()) {
      build_trial(*subject, candidates, builder, folder.path(), tuning.log());
    }
    if (candidates.empty() || !tuning.time(folder.path())) {
      subjects.erase(subject);
    }
  }
  tuning.report();
}

// The trials are numbered, so that those of the kernels that matter most are timed first.
void build_trials(std::vector<Subject> subjects, const KernelBuilder &builder,
                  const TuneOptions &options) {
  constexpr size_t usual_candidates = 16;
  if (fs::exists(options.trials) && !fs::is_empty(options.trials)) {
    fail("{} is not empty; choose a new folder for the candidates", options.trials.string());
  }
  make_folder(options.trials);
  size_t trials = 0;
  size_t built = 0;
  {
    Tuning tuning(options);
    std::ranges::sort(subjects, std::greater(),
                      [&](const Subject &subject) { return claim_of(subject, tuning.log()); });
    for (auto subject = subjects.begin(); subject != subjects.end() && tuning.has_time();
         ++subject) {
      const std::vector<Settings> candidates = next_candidates(
          *subject, builder, tuning.log(), options.candidates.value_or(usual_candidates));
      if (!candidates.empty()) {
        const fs::path folder = options.trials / fmt::format("{:04}", ++trials);
        build_trial(*subject, candidates, builder, folder, tuning.log());
        built += read_trial(folder).candidates.size() - 1;
      }
    }
  }
  fmt::print("Wrote {} for {} to {}\n", counted(built, "candidate"), counted(trials, "kernel"),
             options.trials.string());
}

void time_trials(const fs::path &folder, const TuneOptions &options) {
  std::set<fs::path> trials;
  for (const fs::path &path : fs::recursive_directory_iterator(folder)) {
    if (is_trial(path)) {
      trials.insert(path);
    }
  }
  if (trials.empty()) {
    fail("{} holds no candidates; `frit tune MODEL --build DIR` makes them", folder.string());
  }
  Tuning tuning(options);
  for (auto trial = trials.begin(); trial != trials.end() && tuning.has_time(); ++trial) {
    tuning.time(*trial);
  }
  tuning.report();
}

}  // namespace

void tune_command(const CompileOptions &compile, const TuneOptions &options) {
  if (fs::exists(options.records)) {
    read_records(options.records);  // Any other file is refused, and not written over.
  }
  if (fs::is_directory(compile.model)) {
    const DeferredInterrupts interrupts;
    time_trials(compile.model, options);
    return;
  }
  if (compile.target.architectures.size() > 1) {
    fail("the tuner takes one architecture at a time");
  }
  CompileOptions without_weights = compile;
  without_weights.with_weights = false;
  // With no GPU here, the default would be several.
  without_weights.target = one_for_each_architecture(choose_target(compile.target).target).back();
  CompileReport report;
  auto [target, plan, kernels] = compile_contents(without_weights, report).variants.front();
  const std::vector<Settings> recorded = apply_records(records_with(compile.records), target, plan);
  const std::vector<Subject> subjects =
      subjects_of(plan, recorded, target, options.sizes, options.integers);

  const DeferredInterrupts interrupts;
  const KernelCache cache;
  const KernelBuilder builder(target, plugins_of(compile), cache, options.patience);
  (options.trials.empty() ? search : build_trials)(subjects, builder, options);
}

}  // namespace frit::cli
