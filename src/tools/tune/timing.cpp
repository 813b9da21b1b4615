#include "tune/timing.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "harness/compare.h"
#include "harness/loaded_call.h"
#include "harness/stopwatch.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/open_file.h"
#include "system/process.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;

constexpr int rounds = 7;
constexpr double weight_deviation = 0.05;
// A sample is at least about this long, and has at most this many launches.
constexpr double sample_microseconds = 1000;
constexpr double most_launches = 256;

// The trial's buffers on the device, which all its candidates share.
class Operands {
 public:
  Operands(const Trial &trial, const runtime::Memory &memory) : trial_(trial), memory_(memory) {
    for (const TrialBuffer &buffer : trial.buffers) {
      std::byte *data =
          add(buffer.is_output ? outputs_ : inputs_, buffer.type, trial.elements_of(buffer));
      if (!buffer.is_output) {
        fill(data, buffer);
      }
    }
    for (const auto &[name, size] : trial.dims) {
      add(inputs_, ElementType::u8, size);
    }
  }

  host::Call call() { return {.inputs = inputs_, .outputs = outputs_}; }

  void poison_outputs() const {
    for (const frit_tensor &output : outputs_) {
      memory_.fill(output.data, host::poison, output.capacity, nullptr);
    }
  }

  std::vector<Tensor> outputs() const {
    std::vector<Tensor> tensors;
    for (const TrialBuffer &buffer : trial_.buffers) {
      if (buffer.is_output) {
        const void *data = outputs_[tensors.size()].data;
        tensors.push_back(download_tensor(memory_, data, buffer.type, {buffer.elements}));
      }
    }
    return tensors;
  }

 private:
  std::byte *add(std::vector<frit_tensor> &tensors, ElementType type, int64_t elements) {
    const auto bytes = static_cast<uint64_t>(elements * bytes_of(type));
    std::byte *data = blocks_.emplace_back(memory_.allocate(bytes)).get();
    int64_t *shape = extents_.emplace_back(std::make_unique<int64_t>(elements)).get();
    tensors.push_back({data, bytes, shape, 1, info_of(type).code});
    return data;
  }

  void fill(std::byte *data, const TrialBuffer &buffer) const {
    const Tensor values =
        is_integer(buffer.type)
            ? filled_tensor(buffer.type, {buffer.elements}, static_cast<double>(trial_.integers))
            : made_up_tensor(buffer.type, {buffer.elements}, blocks_.size(),
                             buffer.is_weight ? weight_deviation : 1);
    const size_t bytes = values.bytes().size();
    memory_.upload(data, values.bytes().data(), bytes);
    for (int copy = 1; buffer.is_weight && copy < trial_.copies; ++copy) {
      memory_.copy(data + copy * Trial::stride_of(buffer) * bytes_of(buffer.type), data, bytes,
                   nullptr);
    }
  }

  const Trial &trial_;
  const runtime::Memory &memory_;
  std::vector<runtime::Block> blocks_;
  std::vector<std::unique_ptr<int64_t>> extents_;
  std::vector<frit_tensor> inputs_;
  std::vector<frit_tensor> outputs_;
};

class Contender {
 public:
  Contender(const fs::path &library, const Trial &trial, Operands &operands)
      : session_(std::make_shared<host::LoadedModel>(host::Library(library, trial_model_name),
                                                     trial.target.backend == Backend::cuda,
                                                     frit_weights{.size = sizeof(frit_weights)})),
        probe_(session_, operands.call()),
        operands_(operands),
        copies_(trial.copies) {}

  std::vector<Tensor> outputs() {
    operands_.poison_outputs();
    probe_.run(probe_.in_turn(0, probe_.launches().size() / copies_));
    probe_.wait();
    return operands_.outputs();
  }

  // With one copy of the weights, from `passes` over them all.
  double microseconds(size_t passes) {
    const std::vector<uint32_t> positions = probe_.in_turn(0, passes * probe_.launches().size());
    Stopwatch stopwatch(probe_.memory());
    // While a GPU works on this, the host queues what is timed.
    if (!probe_.memory().is_host()) {
      probe_.run(positions);
    }
    stopwatch.start();
    probe_.run(positions);
    stopwatch.stop();
    return stopwatch.microseconds() / static_cast<double>(passes * copies_);
  }

 private:
  host::Session session_;
  host::Probe probe_;
  Operands &operands_;
  size_t copies_;
};

// Tuners that run side by side build at once, and time a GPU in turns. They lock the one file that
// they are sure to share, which is their program. The wait does not count toward `patience`.
class Turn {
 public:
  Turn(const Target &target, unsigned patience) {
    alarm(0);
    if (target.backend == Backend::cuda) {
      program_.emplace("/proc/self/exe").lock();
    }
    alarm(patience);
  }

 private:
  std::optional<OpenFile> program_;
};

Outcome race(Contender &candidate, Contender &defaults, size_t passes) {
  std::vector<double> times;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    times.push_back(defaults.microseconds(passes));
    ratios.push_back(candidate.microseconds(passes) / times.back());
    constexpr double hopeless = 1.5;
    if (round > 0 && std::ranges::min(ratios) > hopeless) {
      break;
    }
  }
  return {.microseconds = median(ratios) * median(times), .default_microseconds = median(times)};
}

std::optional<size_t> first_untried(const Trial &trial, const TuningLog &log) {
  for (size_t index = 0; index < trial.candidates.size(); ++index) {
    if (!log.has(trial, trial.candidates[index])) {
      return index;
    }
  }
  return std::nullopt;
}

double error_of(const std::vector<Tensor> &actual, const std::vector<Tensor> &expected) {
  double error = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    error = std::max(error, relative_error(actual[index], expected[index]));
  }
  return error;
}

// The child says this once the defaults have run. Any failure before that is no candidate's.
constexpr std::string_view ready = "(the defaults ran)\n";

}  // namespace

void time_candidates(const fs::path &folder, const fs::path &log_file, unsigned patience) {
  const Trial trial = read_trial(folder);
  TuningLog log(log_file);
  const auto memory = host::memory_of(trial.target.backend == Backend::cuda);
  Operands operands(trial, *memory);
  Contender defaults(library_of(folder, 0), trial, operands);
  alarm(patience);
  const std::vector<Tensor> expected = defaults.outputs();
  const double pass = [&] {
    const Turn turn(trial.target, patience);
    return defaults.microseconds(1) * trial.copies;
  }();
  const auto passes = static_cast<size_t>(
      std::ceil(std::min(sample_microseconds / pass, most_launches / trial.copies)));
  fmt::print("{}", ready);
  std::fflush(stdout);

  const std::string default_code = read_file(library_of(folder, 0));
  while (const std::optional<size_t> index = first_untried(trial, log)) {
    alarm(patience);
    Outcome outcome;
    if (read_file(library_of(folder, *index)) == default_code) {
      const Turn turn(trial.target, patience);
      outcome.microseconds = outcome.default_microseconds = defaults.microseconds(passes);
    } else {
      Contender candidate(library_of(folder, *index), trial, operands);
      // This ends the process, as a wrong kernel may have written anywhere.
      if (const double error = error_of(candidate.outputs(), expected); error > trial.tolerance) {
        fail("its output is wrong, by {:.1e}", error);
      }
      const Turn turn(trial.target, patience);
      outcome = race(candidate, defaults, passes);
      // The best of many is likely to have been lucky, so a new best must prove it again.
      if (outcome.speedup() > best_of(log.outcomes_of(trial)).speedup()) {
        outcome =
            std::ranges::min(outcome, race(candidate, defaults, passes), {}, &Outcome::speedup);
      }
    }
    outcome.settings = trial.candidates[*index];
    log.add(trial, outcome);
  }
}

void time_trial(const fs::path &folder, TuningLog &log, const TuneOptions &options) {
  const Trial trial = read_trial(folder);
  std::vector<std::string> command = options.timer;
  command.insert(command.end(), {folder, log.file(), std::to_string(options.patience)});
  while (first_untried(trial, log)) {
    try {
      run_program(command);
      log.reload();
    } catch (const Error &error) {
      log.reload();
      check_interrupts();
      std::string reason = error.what();
      const size_t place = reason.find(ready.substr(0, ready.size() - 1));
      if (place == std::string::npos) {
        throw UntimedKernel(fmt::format("cannot time {}: {}", trial.subject.name, reason));
      }
      if (const std::optional<size_t> index = first_untried(trial, log)) {
        log.add(trial, {.settings = trial.candidates[*index],
                        .failure = reason.erase(place, ready.size())});
      }
    }
  }
}

}  // namespace frit::tools
