#include "bench/bench.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "artifact/folder.h"
#include "bench/launch_times.h"
#include "bench/report.h"
#include "harness/loaded_call.h"
#include "ir/error.h"
#include "runtime/support/cores.h"

namespace frit::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::chrono::milliseconds warm_up_time(200);
constexpr std::chrono::milliseconds measured_time(1000);
constexpr size_t min_calls = 5;

// Weights of one type and shape share their values, which the model copies for each.
Tensors made_up_weights(const Description &artifact) {
  std::map<std::pair<ElementType, std::vector<int64_t>>, Tensor> by_shape;
  Tensors weights;
  for (const Port &port : artifact.weights) {
    const auto [shared, is_new] = by_shape.try_emplace({port.type, extents_of(port.shape)});
    if (is_new) {
      shared->second = made_up_weight(port, by_shape.size());
    }
    weights[port.name] = shared->second;
  }
  return weights;
}

// The time of each call, sorted.
std::vector<double> time_calls(LoadedCall &call, Clock::duration duration, size_t least_calls) {
  std::vector<double> times;
  const Clock::time_point end = Clock::now() + duration;
  while (times.size() < least_calls || Clock::now() < end) {
    const Clock::time_point start = Clock::now();
    call.run();
    times.push_back(Microseconds(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

// It is settled here, and not by the artifact, so that the report gives the number that was used.
int threads_for(const Target &target, int asked) {
  if (target.backend == Backend::cuda) {
    if (asked > 0) {
      fail("--threads is for a CPU, and the model was compiled for cuda");
    }
    return 0;
  }
  if (const char *setting = std::getenv("OMP_NUM_THREADS"); asked == 0 && setting != nullptr) {
    asked = std::atoi(setting);
  }
  return asked > 0 ? asked : runtime::available_cores();
}

}  // namespace

Measurement bench(Description artifact, const CallOptions &call, const BenchOptions &options) {
  const Description::Entry &entry = artifact.entry_named(call.entry);
  const bool has_weights = artifact.weights.empty() ||
                           std::filesystem::exists(artifact.folder.file(ArtifactFiles::weights));
  // With designated initialisers, GCC 12 destroys the target twice if one of them throws.
  Measurement result;
  result.entry = entry.index;
  result.inputs = choose_inputs(entry, call);
  result.has_made_up_weights = !has_weights;
  result.threads = threads_for(artifact.target, options.threads);
  auto model =
      has_weights ? load_artifact(artifact) : load_artifact(artifact, made_up_weights(artifact));
  artifact.workspace.reset();  // so that an interrupt leaves no copy of the weights behind

  LoadedCall loaded(std::move(model), entry, result.inputs, result.threads);
  if (!entry.collectives.empty()) {
    loaded.do_without_other_ranks(entry.collectives.front());
  }
  time_calls(loaded, warm_up_time, 1);
  result.microseconds = time_calls(loaded, measured_time, min_calls);

  if (options.lists_kernels || !options.trace.empty()) {
    host::Probe probe = loaded.probe();
    const std::vector<double> times = time_launches(probe, !options.trace.empty());
    for (const host::Probe::Launch &launch : probe.launches()) {
      const auto [graph, dims, layers] = describe_launch(artifact, entry, launch);
      result.launches.push_back({launch.symbol, layers, work_of(graph, dims, artifact.target),
                                 times[result.launches.size()], dims, launch.position});
    }
    if (options.lists_kernels) {
      const auto *gpu = dynamic_cast<const runtime::cuda::DeviceMemory *>(&probe.memory());
      result.ceilings = gpu != nullptr ? measure_gpu(*gpu) : measure_processor(result.threads);
    }
  }
  if (!options.trace.empty()) {
    write_trace(options.trace, entry, result.launches);
  }
  result.artifact = std::move(artifact);
  return result;
}

}  // namespace frit::tools
