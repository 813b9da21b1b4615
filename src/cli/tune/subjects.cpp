#include "cli/tune/subjects.h"

#include <algorithm>
#include <set>

#include "artifact/folder.h"
#include "artifact/libraries.h"
#include "artifact/plan_json.h"
#include "cli/bench/work.h"
#include "cli/compare.h"
#include "driver/kernels.h"
#include "ir/error.h"
#include "planner/device.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/parallel.h"
#include "system/temporary_folder.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t uncached_bytes = int64_t{160} << 20;  // more than a device's caches hold
constexpr int64_t most_copies = 48;

bool is_weight(const Buffer &buffer) {
  return buffer.space == Space::weight || buffer.space == Space::prepared ||
         buffer.space == Space::state;
}

int64_t weight_bytes(const Plan &plan) {
  int64_t bytes = 0;
  for (const Port &port : plan.weights) {
    bytes += element_count(port.shape).evaluate({}) * bytes_of(port.type);
  }
  return bytes;
}

SymbolValues dims_of(const Graph &kernel, const SymbolValues &sizes) {
  SymbolValues dims;
  for (const auto &[name, range] : kernel.symbols()) {
    const auto given = sizes.find(name);
    dims[name] = given != sizes.end() ? given->second
                                      : static_cast<int64_t>(nominal(Dim::symbol(name, range)));
    if (dims[name] < range.min || dims[name] > range.max) {
      fail("dimension '{}' is {}, outside its range {}..{}", name, dims[name], range.min,
           range.max);
    }
  }
  return dims;
}

Record record_for(const Graph &kernel, const Target &target) {
  return {.name = symbol_of(kernel),
          .conditions = {target.as_cpp ? "cpp" : target.architectures.front(),
                         std::string(name_of(target.precision))}};
}

Subject subject_of(const Plan &plan, const Launch &launch, const Target &target,
                   const SymbolValues &sizes) {
  const Graph &kernel = plan.kernels[launch.kernel];
  Trial trial{.subject = record_for(kernel, target),
              .target = target,
              .dims = dims_of(kernel, sizes),
              .tolerance = tolerance_of(kernel, target.precision)};
  int64_t streamed = 0;
  for (const Buffer &buffer : launch.arguments) {
    const bool is_output = trial.buffers.size() + kernel.outputs.size() >= launch.arguments.size();
    const int64_t elements = element_count(buffer.shape).evaluate(trial.dims);
    trial.buffers.push_back({buffer.type, elements, is_output, !is_output && is_weight(buffer)});
    streamed += trial.buffers.back().is_weight ? elements * bytes_of(buffer.type) : 0;
  }
  // A model whose weights all fit in a cache finds them there, and so does its trial.
  const int64_t wanted = std::min(weight_bytes(plan), uncached_bytes);
  trial.launches =
      static_cast<int>(streamed == 0 ? 1 : std::clamp<int64_t>(wanted / streamed, 1, most_copies));

  const Work work = work_of(kernel, trial.dims, target);
  const Device device = device_of(target);
  trial.label = launch.layers.empty() ? work.shape : work.shape + " " + launch.layers.front();
  return {.trial = trial,
          .graph = kernel,
          .launch = launch,
          .estimate = device.launch_microseconds + work.bytes / device.bytes_per_microsecond +
                      work.operations / device.additions_per_microsecond};
}

// One entry that launches the kernel once for each copy of its weights. Its ports are flat, and one
// more input for each dimension gives that its size.
Plan plan_of(const Subject &subject) {
  const Trial &trial = subject.trial;
  EntryPlan entry{.name = "main"};
  entry.sequence.launches.assign(trial.launches, subject.launch);
  for (size_t argument = 0; argument < trial.buffers.size(); ++argument) {
    const TrialBuffer &buffer = trial.buffers[argument];
    std::vector<Port> &ports = buffer.is_output ? entry.outputs : entry.inputs;
    const int64_t step = buffer.is_weight ? Trial::stride_of(buffer) * bytes_of(buffer.type) : 0;
    for (int copy = 0; copy < trial.launches; ++copy) {
      Launch &launch = entry.sequence.launches[copy];
      launch.kernel = 0;
      launch.arguments[argument].space = buffer.is_output ? Space::output : Space::input;
      launch.arguments[argument].index = ports.size();
      launch.arguments[argument].offset = copy * step;
    }
    ports.push_back({fmt::format("buffer_{}", argument), buffer.type, {trial.elements_of(buffer)}});
  }
  for (const auto &[name, range] : subject.graph.symbols()) {
    entry.inputs.push_back({"size_" + name, ElementType::u8, {Dim::symbol(name, range)}});
  }
  return {.kernels = {subject.graph}, .entries = {entry}};
}

void link_candidate(const Subject &subject, const CompiledKernel &kernel, const fs::path &library) {
  const Target &target = subject.trial.target;
  const Contents contents{.name = trial_model_name,
                          .target = target,
                          .variants = {{target, plan_of(subject), {kernel}}}};
  const TemporaryFolder workspace(library.parent_path());
  link_libraries(contents, write_plan(contents), workspace.path());
  fs::rename(workspace.path() / ArtifactFiles(contents.name).shared_library, library);
}

}  // namespace

std::vector<Subject> subjects_of(const Plan &plan, const std::vector<Settings> &settings,
                                 const Target &target, const SymbolValues &sizes,
                                 int64_t integers) {
  std::map<std::string, Subject> by_symbol;
  std::set<std::string> dimensions;
  for (const EntryPlan &entry : plan.entries) {
    for (const Launch &launch : entry.sequence.launches) {
      const std::string symbol = symbol_of(plan.kernels[launch.kernel]);
      if (!by_symbol.contains(symbol)) {
        by_symbol[symbol] = subject_of(plan, launch, target, sizes);
        by_symbol[symbol].recorded = settings[launch.kernel];
        by_symbol[symbol].trial.integers = integers;
      }
      ++by_symbol[symbol].trial.uses;
    }
  }
  std::vector<Subject> subjects;
  for (auto &[symbol, subject] : by_symbol) {
    for (const auto &[name, size] : subject.trial.dims) {
      dimensions.insert(name);
    }
    subject.estimate *= subject.trial.uses;
    if (std::ranges::count(subject.trial.buffers, 0, &TrialBuffer::elements) == 0) {
      subjects.push_back(std::move(subject));
    }
  }
  for (const auto &[name, size] : sizes) {
    if (!dimensions.contains(name)) {
      fail("the model has no dimension '{}' that may vary", name);
    }
  }
  return subjects;
}

CompiledKernel build_candidate(const Subject &subject, const Settings &settings,
                               const KernelBuilder &builder) {
  return builder.build(builder.job_for(subject.graph, subject.trial.subject.name, settings));
}

void build_trial(const Subject &subject, const std::vector<Settings> &candidates,
                 const KernelBuilder &builder, const fs::path &folder, TuningLog &log) {
  make_folder(folder);
  std::vector<Settings> all = {{}};
  all.insert(all.end(), candidates.begin(), candidates.end());
  std::vector<std::string> failures(all.size());
  run_in_parallel(all.size(), [&](size_t index) {
    try {
      link_candidate(subject, build_candidate(subject, all[index], builder),
                     library_of(folder, index));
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

}  // namespace frit::cli
