#include "tune/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "driver/architecture.h"
#include "driver/boundaries.h"
#include "driver/progress.h"
#include "driver/source.h"
#include "harness/description.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/parallel.h"
#include "system/temporary_folder.h"
#include "tune/candidates.h"
#include "tune/findings.h"
#include "tune/timing.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;

// Fewer would spend too much of a trial on starting its process.
constexpr size_t min_candidates = 4;

// The clock and the files of one `frit tune`.
class Tuning {
 public:
  Tuning(const TuneOptions &options, TuningLog &log)
      : options_(options), log_(log), progress_("Tuning, in seconds", options.budget) {}

  TuningLog &log() { return log_; }

  // Whether less than this share of the budget is spent.
  bool has_time(double share = 1) {
    check_interrupts();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start_;
    progress_.advance_to(static_cast<size_t>(seconds.count()));
    return seconds.count() < share * options_.budget;
  }

  // Returns false if the kernel cannot be timed. The records are written after every trial.
  bool time(const fs::path &folder) {
    const Trial trial = read_trial(folder);
    try {
      time_trial(folder, log_, options_);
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

  std::string report(const CompileOptions &compile) {
    progress_.wipe();
    if (kernels_.empty() && !untimed_.empty()) {
      throw Error(*untimed_.begin());
    }
    std::ranges::for_each(untimed_, compile.warns);
    write_findings(options_.records, kernels_, log_);
    return findings_text(kernels_, log_) + fmt::format("Wrote {}\n", options_.records.string());
  }

 private:
  const TuneOptions &options_;
  TuningLog &log_;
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

// A model's subjects, with its close calls settled as the log has them, or else as the records do.
struct Subjects {
  std::vector<Subject> close_calls;
  std::vector<Subject> kernels;
};

Subjects subjects_of(CompileOptions compile, const TuneOptions &options, const TuningLog &log) {
  const Target target = compile.target;
  const std::vector<Record> records = read_records(compile.records);
  std::vector<CloseCall> calls;
  compile.reviews = [&](const CloseCall &call, bool is_fused) {
    calls.push_back(call);
    const Outcome best = best_of(log.outcomes_of(outline_of(call, target, options.sizes)));
    return best.microseconds > 0 ? is_fused_by(best.settings, call) : is_fused;
  };
  // The records that match nothing may be those that are about to be replaced.
  compile.warns = [](const std::string &) {};
  CompileReport report;
  Plan plan = compile_contents(compile, KernelCache(), report).variants.front().plan;
  const std::vector<Settings> recorded = apply_records(records, target, plan);
  Subjects subjects = {close_call_subjects(calls, plan, target, options),
                       kernel_subjects(plan, recorded, target, options)};
  auto boundaries = settings_by_name(records, Record::Subject::boundary, target);
  for (Subject &subject : subjects.close_calls) {
    subject.recorded = boundaries[subject.trial.subject.name];
  }
  return subjects;
}

// Tries the subjects until none is left, or that share of the budget is spent.
void search(std::vector<Subject> subjects, const TrialBuilder &builder, Tuning &tuning,
            size_t count, double share) {
  const DeferredInterrupts interrupts;
  for (const Subject &subject : subjects) {
    tuning.note(subject.trial);
  }
  const auto claim = [&](const Subject &subject) { return claim_of(subject, tuning.log()); };
  while (!subjects.empty() && tuning.has_time(share)) {
    const auto subject = std::ranges::max_element(subjects, {}, claim);
    const std::vector<Settings> candidates = builder.next_candidates(*subject, tuning.log(), count);
    const TemporaryFolder folder(builder.workspaces());
    if (!candidates.empty()) {
      builder.build(*subject, candidates, folder.path(), tuning.log());
    }
    if (candidates.empty() || !tuning.time(folder.path())) {
      subjects.erase(subject);
    }
  }
}

// Close calls come first, as they decide which kernels there are.
std::string search_all(const CompileOptions &compile, const TrialBuilder &builder,
                       const TuneOptions &options, TuningLog &log) {
  constexpr double share_of_close_calls = 1.0 / 3;
  Subjects subjects = subjects_of(compile, options, log);
  const auto verdicts = [&] {
    std::vector<Settings> all;
    for (const Subject &subject : subjects.close_calls) {
      const Outcome best = best_of(log.outcomes_of(subject.trial));
      all.push_back(best.microseconds > 0 ? best.settings : subject.recorded);
    }
    return all;
  };
  const size_t count = options.candidates.value_or(std::max(core_count(), min_candidates));
  Tuning tuning(options, log);
  const std::vector<Settings> earlier = verdicts();
  search(subjects.close_calls, builder, tuning, count, share_of_close_calls);
  if (verdicts() != earlier) {
    subjects = subjects_of(compile, options, log);
  }
  // Close calls that are left, or that a reversal has brought up, take their turns with the
  // kernels.
  std::ranges::copy(subjects.close_calls, std::back_inserter(subjects.kernels));
  search(subjects.kernels, builder, tuning, count, 1);
  return tuning.report(compile);
}

// The trials are numbered, so that those of the kernels that matter most are timed first.
std::string build_trials(const CompileOptions &compile, const TrialBuilder &builder,
                         const TuneOptions &options, TuningLog &log) {
  constexpr size_t usual_candidates = 16;
  if (fs::exists(options.trials) && !fs::is_empty(options.trials)) {
    fail("{} is not empty; choose a new folder for the candidates", options.trials.string());
  }
  auto [close_calls, subjects] = subjects_of(compile, options, log);
  std::ranges::move(close_calls, std::back_inserter(subjects));
  std::ranges::sort(subjects, std::greater(),
                    [&](const Subject &subject) { return claim_of(subject, log); });
  const DeferredInterrupts interrupts;
  make_folder(options.trials);
  size_t trials = 0;
  size_t built = 0;
  Tuning tuning(options, log);
  for (auto subject = subjects.begin(); subject != subjects.end() && tuning.has_time(); ++subject) {
    const std::vector<Settings> candidates =
        builder.next_candidates(*subject, log, options.candidates.value_or(usual_candidates));
    if (!candidates.empty()) {
      const fs::path folder = options.trials / fmt::format("{:04}", ++trials);
      builder.build(*subject, candidates, folder, log);
      built += read_trial(folder).candidates.size() - 1;
    }
  }
  return fmt::format("Wrote {} for {} to {}\n", counted(built, "candidate"),
                     counted(trials, "trial"), options.trials.string());
}

fs::path log_of(const TuneOptions &options) {
  return options.records.string() + ".log";
}

std::string time_trials(const CompileOptions &compile, const TuneOptions &options) {
  const DeferredInterrupts interrupts;
  const fs::path &folder = compile.model;
  std::set<fs::path> trials;
  for (const fs::path &path : fs::recursive_directory_iterator(folder)) {
    if (is_trial(path)) {
      trials.insert(path);
    }
  }
  if (trials.empty()) {
    fail("{} holds no candidates; `frit tune MODEL --build DIR` makes them", folder.string());
  }
  TuningLog log(log_of(options));
  Tuning tuning(options, log);
  for (auto trial = trials.begin(); trial != trials.end() && tuning.has_time(); ++trial) {
    tuning.time(*trial);
  }
  return tuning.report(compile);
}

}  // namespace

std::string tune(const CompileOptions &compile, const TuneOptions &options) {
  if (fs::exists(options.records)) {
    read_records(options.records);  // Any other file is refused, and not written over.
  }
  if (fs::is_directory(compile.model)) {
    return time_trials(compile, options);
  }
  if (compile.target.architectures.size() > 1) {
    fail("the tuner takes one architecture at a time");
  }
  CompileOptions without_weights = compile;
  without_weights.with_weights = false;
  const Model model =
      depends_on_model(compile.target)
          ? load_source(compile.model, compile.dims, false, plugins_of(compile)).model
          : Model();
  // With no GPU here, the default would be several.
  without_weights.target =
      one_for_each_architecture(choose_target(compile.target, model).target).back();
  const std::vector<Record> records = read_records(compile.records);
  const KernelCache cache;
  const KernelBuilder kernels(without_weights.target, plugins_of(compile), cache,
                              compile.uses_vendor_libraries, options.patience);
  TuningLog log(log_of(options));
  const auto work = options.trials.empty() ? search_all : build_trials;
  return work(without_weights, {kernels, records}, options, log);
}

}  // namespace frit::tools
