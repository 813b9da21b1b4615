#include "bench/launch_times.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>

#include "harness/stopwatch.h"

namespace frit::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Positions = std::vector<uint32_t>;

constexpr std::chrono::milliseconds measured_time(1000);
constexpr size_t min_samples = 5;
constexpr size_t launches_timed_a_kernel = 3;
// A GPU takes longer over this many launches than the host takes to queue a sample.
constexpr size_t min_launches_ahead = 128;

std::vector<double> time_on_host(host::Probe &probe) {
  const auto &launches = probe.launches();
  std::vector<std::vector<double>> samples(launches.size());
  Stopwatch stopwatch(probe.memory());
  const Clock::time_point end = Clock::now() + measured_time;
  while (samples[0].size() < min_samples || Clock::now() < end) {
    for (size_t index = 0; index < launches.size(); ++index) {
      stopwatch.start();
      probe.run({&launches[index].position, 1});
      stopwatch.stop();
      samples[index].push_back(stopwatch.microseconds());
    }
  }
  std::vector<double> times(launches.size());
  std::ranges::transform(samples, times.begin(), median);
  return times;
}

// An event costs as much as a small kernel, and keeps neighbours from overlapping. So the launch's
// predecessor is timed with it and without it, and the difference is its time. Whole calls run
// around both, so every launch sees the data that it would in a call.
double time_on_gpu(host::Probe &probe, size_t index, Clock::duration duration) {
  const size_t count = probe.launches().size();
  const size_t calls = (min_launches_ahead + 2 + count - 1) / count;
  const Positions others = probe.in_turn(index + 1, calls * count - 2);
  const Positions pair = probe.in_turn(index + count - 1, 2);
  Stopwatch with(probe.memory());
  Stopwatch without(probe.memory());
  std::vector<double> differences;

  probe.run(probe.in_turn(0, index + 1));
  const Clock::time_point end = Clock::now() + duration;
  // The first sample builds the graphs, and does not count.
  while (differences.size() <= min_samples || Clock::now() < end) {
    probe.run(others);
    with.start();
    probe.run(pair);
    with.stop();
    probe.run(others);
    without.start();
    probe.run({&pair.front(), 1});
    without.stop();
    probe.run({&pair.back(), 1});
    differences.push_back(with.microseconds() - without.microseconds());
  }
  probe.wait();
  return std::max(median({differences.begin() + 1, differences.end()}), 0.0);
}

std::vector<double> time_on_gpu(host::Probe &probe, bool times_all) {
  std::map<std::string, std::vector<size_t>> equals;
  for (size_t index = 0; index < probe.launches().size(); ++index) {
    equals[probe.launches()[index].symbol].push_back(index);
  }
  std::vector<double> times(probe.launches().size());
  for (const auto &[symbol, indices] : equals) {
    const size_t timed =
        times_all ? indices.size() : std::min(indices.size(), launches_timed_a_kernel);
    double sum = 0;
    for (size_t step = 0; step < timed; ++step) {
      const size_t index = indices[(2 * step + 1) * indices.size() / (2 * timed)];
      times[index] = time_on_gpu(probe, index, measured_time / (equals.size() * timed));
      sum += times[index];
    }
    for (size_t step = 0; timed < indices.size() && step < indices.size(); ++step) {
      times[indices[step]] = sum / static_cast<double>(timed);
    }
  }
  return times;
}

}  // namespace

std::vector<double> time_launches(host::Probe &probe, bool times_all) {
  if (probe.launches().empty()) {
    return {};
  }
  return probe.memory().is_host() ? time_on_host(probe) : time_on_gpu(probe, times_all);
}

}  // namespace frit::tools
