#include "tune/subjects.h"

#include <algorithm>
#include <utility>

#include "driver/boundaries.h"
#include "driver/kernels.h"
#include "harness/compare.h"
#include "harness/description.h"
#include "harness/work.h"
#include "passes/fix_symbols.h"
#include "schedules/machines.h"

namespace frit::tools {
namespace {

constexpr int64_t uncached_bytes = int64_t{160} << 20;  // more than a machine's caches hold
constexpr int64_t most_copies = 48;

using Subjects = std::map<std::string, Subject>;

bool is_weight(const Buffer &buffer) {
  return buffer.space == Space::weight || buffer.space == Space::prepared ||
         buffer.space == Space::state;
}

Trial outline_of(Record record, const std::vector<Graph> &kernels, const Target &target,
                 const SymbolValues &sizes) {
  record.conditions = {target.as_cpp ? "cpp" : target.architectures.front(),
                       std::string(name_of(target.precision))};
  Trial trial{.subject = record, .target = target};
  for (const Graph &kernel : kernels) {
    trial.dims.merge(sizes_within(kernel.symbols(), sizes));
    trial.tolerance = std::max(trial.tolerance, tolerance_of(kernel, target.precision));
  }
  return trial;
}

// Completes a subject that has its outline and its fragments. The buffers are the model's.
void describe(Subject &subject, std::span<const Buffer> inputs, std::span<const Buffer> outputs,
              const std::string &layer, const Plan &plan) {
  Trial &trial = subject.trial;
  const auto elements = [&](const Buffer &buffer) {
    return element_count(buffer.shape).evaluate(trial.dims);
  };
  int64_t streamed = 0;
  for (const Buffer &input : inputs) {
    trial.buffers.push_back({input.type, elements(input), false, is_weight(input)});
    streamed += is_weight(input) ? elements(input) * bytes_of(input.type) : 0;
  }
  for (const Buffer &output : outputs) {
    trial.buffers.push_back({output.type, elements(output), true, false});
  }
  // A model whose weights all fit in a cache finds them there, and so does its trial.
  const int64_t wanted = std::min(bytes_in(plan.weights), uncached_bytes);
  trial.copies =
      static_cast<int>(streamed == 0 ? 1 : std::clamp<int64_t>(wanted / streamed, 1, most_copies));

  const Machine machine = machine_for(trial.target);
  for (const Launch &launch : subject.usual.sequence.launches) {
    const Work work = work_of(subject.usual.kernels[launch.kernel], trial.dims, trial.target);
    trial.label = layer.empty() ? work.shape : work.shape + " " + layer;
    subject.estimate += machine.launch_microseconds + work.bytes / machine.bytes_per_microsecond +
                        work.operations / machine.additions_per_microsecond;
  }
}

Launch in_kernels_terms(Launch launch) {
  Substitutions numbered;
  for (const auto &[name, size] : std::exchange(launch.sizes, {})) {
    numbered.emplace(size.atom()->name, Dim::symbol(name, size.range()));
  }
  launch.elements = with_symbols(launch.elements, numbered);
  for (Buffer &argument : launch.arguments) {
    for (Dim &extent : argument.shape) {
      extent = with_symbols(extent, numbered);
    }
  }
  return launch;
}

Subject subject_of(const Plan &plan, Launch launch, const Target &target,
                   const SymbolValues &sizes) {
  const Graph &kernel = plan.kernels[launch.kernel];
  const std::vector<Buffer> buffers = launch.arguments;
  const size_t inputs = buffers.size() - kernel.outputs.size();
  launch.kernel = 0;
  for (size_t index = 0; index < buffers.size(); ++index) {
    const bool is_input = index < inputs;
    launch.arguments[index] = {is_input ? Space::input : Space::output,
                               is_input ? index : index - inputs, 0, buffers[index].type,
                               buffers[index].shape};
  }
  Subject subject{.trial = outline_of({.name = symbol_of(kernel)}, {kernel}, target, sizes),
                  .usual = {{kernel}, {{launch}, 0}}};
  describe(subject, std::span(buffers).first(inputs), std::span(buffers).subspan(inputs),
           launch.layers.empty() ? "" : launch.layers.front(), plan);
  return subject;
}

// Those that have something to compute.
std::vector<Subject> worth_tuning(Subjects by_name, const TuneOptions &options) {
  std::vector<Subject> subjects;
  for (auto &[name, subject] : by_name) {
    subject.trial.integers = options.integers;
    subject.estimate *= subject.trial.uses;
    if (std::ranges::count(subject.trial.buffers, 0, &TrialBuffer::elements) == 0) {
      subjects.push_back(std::move(subject));
    }
  }
  return subjects;
}

}  // namespace

Trial outline_of(const CloseCall &call, const Target &target, const SymbolValues &sizes) {
  return outline_of({.subject = Record::Subject::boundary, .name = name_of(call)},
                    call.apart.kernels, target, sizes);
}

std::vector<Subject> kernel_subjects(const Plan &plan, const std::vector<Settings> &settings,
                                     const Target &target, const TuneOptions &options) {
  std::map<std::string, Range> dims;
  for (const Graph &kernel : plan.kernels) {
    dims.merge(kernel.symbols());
  }
  check_sizes(options.sizes, dims);
  Subjects by_symbol;
  for (const Launch &launch : call_launches(plan)) {
    const std::string symbol = symbol_of(plan.kernels[launch.kernel]);
    if (!by_symbol.contains(symbol)) {
      by_symbol[symbol] = subject_of(plan, in_kernels_terms(launch), target, options.sizes);
      by_symbol[symbol].recorded = settings[launch.kernel];
    }
    ++by_symbol[symbol].trial.uses;
  }
  return worth_tuning(std::move(by_symbol), options);
}

std::vector<Subject> close_call_subjects(const std::vector<CloseCall> &calls, const Plan &plan,
                                         const Target &target, const TuneOptions &options) {
  Subjects by_name;
  for (const CloseCall &call : calls) {
    const auto [found, is_new] = by_name.try_emplace(name_of(call));
    Subject &subject = found->second;
    if (is_new) {
      subject = {.trial = outline_of(call, target, options.sizes),
                 .usual = call.is_fused ? call.fused : call.apart,
                 .other = call.is_fused ? call.apart : call.fused,
                 .reversal = {{fused_parameter, call.is_fused ? 0 : 1}}};
      describe(subject, call.inputs, call.outputs, call.layer, plan);
    }
    ++subject.trial.uses;
  }
  return worth_tuning(std::move(by_name), options);
}

}  // namespace frit::tools
