#include <algorithm>
#include <chrono>
#include <utility>

#include "artifact/folder.h"
#include "cli/bench/launch_times.h"
#include "cli/bench/report.h"
#include "cli/commands.h"
#include "cli/loaded_call.h"
#include "ir/error.h"

namespace frit::cli {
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

void report_launches(LoadedCall &call, const Description &artifact, const Description::Entry &entry,
                     const BenchOptions &bench) {
  host::Probe probe = call.probe();
  const std::vector<double> times = time_launches(probe, !bench.trace.empty());
  std::vector<TimedLaunch> launches;
  for (const host::Probe::Launch &launch : probe.launches()) {
    const auto [graph, dims, layers] = describe_launch(artifact, entry, launch);
    launches.push_back({launch.symbol, layers, work_of(graph, dims, artifact.target),
                        times[launches.size()], dims});
  }
  if (bench.lists_kernels) {
    const auto *gpu = dynamic_cast<const runtime::cuda::DeviceMemory *>(&probe.memory());
    print_kernel_table(launches, gpu != nullptr ? measure_gpu(*gpu) : measure_processor());
  }
  if (!bench.trace.empty()) {
    write_trace(bench.trace, launches);
    fmt::print("Wrote {}\n", bench.trace.string());
  }
}

}  // namespace

void bench_command(const CallOptions &options, const BenchOptions &bench) {
  const Description artifact = describe_artifact(options.artifact);
  const uint32_t index = choose_entry(artifact, options);
  const Description::Entry &entry = artifact.entries[index];
  const Tensors inputs = choose_inputs(entry, options, 1);
  const bool has_weights = artifact.weights.empty() ||
                           std::filesystem::exists(artifact.folder.file(ArtifactFiles::weights));
  auto model =
      has_weights ? load_artifact(artifact) : load_artifact(artifact, made_up_weights(artifact));

  LoadedCall call(std::move(model), artifact, index, inputs);
  time_calls(call, warm_up_time, 1);
  const std::vector<double> times = time_calls(call, measured_time, min_calls);

  print_call(artifact, entry, inputs, !has_weights);
  fmt::print("median {:.1f} us, fastest {:.1f} us, 90th percentile {:.1f} us, of {} calls\n",
             times[times.size() / 2], times.front(), times[times.size() * 9 / 10], times.size());
  if (bench.lists_kernels || !bench.trace.empty()) {
    report_launches(call, artifact, entry, bench);
  }
}

}  // namespace frit::cli
