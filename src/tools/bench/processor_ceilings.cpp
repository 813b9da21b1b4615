#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "bench/ceilings.h"
#include "runtime/support/cores.h"
#include "runtime/support/host_memory.h"
#include "runtime/support/processor.h"

namespace frit::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int attempts = 5;
constexpr size_t streamed_bytes = size_t{512} << 20;  // more than caches hold
constexpr int chains = 12;                            // hides the latency of a multiply-add
constexpr int rounds = 1 << 21;

using Narrow = float __attribute__((vector_size(32)));
using Wide = float __attribute__((vector_size(64)));

volatile float unknown = 0.5;

template <typename Vector>
[[gnu::always_inline]] inline float multiply_and_add() {
  const Vector factor = Vector{} + unknown;
  std::array<Vector, chains> sums;
  for (Vector &sum : sums) {
    sum = Vector{} + unknown;
  }
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll chains
    for (int chain = 0; chain < chains; ++chain) {
      sums[chain] = sums[chain] * factor + factor;
    }
  }
  Vector total = {};
#pragma GCC unroll chains
  for (int chain = 0; chain < chains; ++chain) {
    total += sums[chain];
  }
  return total[0];
}

[[gnu::target("avx2,fma")]] float multiply_and_add_narrow() {
  return multiply_and_add<Narrow>();
}

[[gnu::target("avx512f")]] float multiply_and_add_wide() {
  return multiply_and_add<Wide>();
}

// Several streams at once keep more reads in flight than one does.
[[gnu::target("avx2")]] float read_through(const Narrow *data, size_t count) {
  const size_t quarter = count / 4;
  Narrow sum = {};
  for (size_t index = 0; index < quarter; ++index) {
    sum += (data[index] + data[quarter + index]) +
           (data[2 * quarter + index] + data[3 * quarter + index]);
  }
  return sum[0];
}

// The microseconds of the fastest attempt at running `task` on every thread at once.
double fastest(int threads, const std::function<float(int)> &task) {
  std::vector<Clock::time_point> marks;
  marks.reserve(attempts + 1);
  std::barrier together(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  {
    std::vector<std::jthread> team(threads);
    for (int thread = 0; thread < threads; ++thread) {
      team[thread] = std::jthread([&, thread] {
        together.arrive_and_wait();
        for (int attempt = 0; attempt < attempts; ++attempt) {
          [[maybe_unused]] const volatile float kept = task(thread);
          together.arrive_and_wait();
        }
      });
    }
  }
  Clock::duration least = Clock::duration::max();
  for (int attempt = 0; attempt < attempts; ++attempt) {
    least = std::min(least, marks[attempt + 1] - marks[attempt]);
  }
  return std::chrono::duration<double, std::micro>(least).count();
}

}  // namespace

Ceilings measure_processor(int threads) {
  threads = std::min(threads, runtime::available_cores());
  const runtime::HostMemory memory;
  const runtime::Block block = memory.allocate(streamed_bytes);
  memory.fill(block.get(), 0, streamed_bytes, nullptr);
  const size_t share = streamed_bytes / sizeof(Narrow) / threads;
  const double reading = fastest(threads, [&](int thread) {
    return read_through(reinterpret_cast<const Narrow *>(block.get()) + thread * share, share);
  });

  const bool is_wide = runtime::processor_runs("avx512");
  const double computing = fastest(
      threads, [&](int) { return is_wide ? multiply_and_add_wide() : multiply_and_add_narrow(); });
  const double operations = 2.0 * (is_wide ? 16 : 8) * chains * rounds * threads;
  return {.bytes = streamed_bytes / reading,
          .operations = {{Unit::vectors, operations / computing}}};
}

}  // namespace frit::tools
