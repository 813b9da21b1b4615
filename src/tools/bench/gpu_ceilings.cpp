#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "bench/ceilings.h"
#include "harness/stopwatch.h"

// The loops that find the peaks are PTX, which the driver compiles, so that no compiler is needed.

namespace frit::tools {
namespace {

namespace cuda = runtime::cuda;

constexpr int attempts = 3;
constexpr size_t copied_bytes = size_t{256} << 20;  // more than caches hold
constexpr unsigned blocks_a_multiprocessor = 4;
constexpr unsigned threads = 256;
constexpr int rounds = 1000;

// A loop of nothing but one instruction, which adds to the registers s0, s1, ...
struct PeakLoop {
  std::string architecture = "sm_80";
  int sums = 0;
  std::string setup;
  std::string body;
  int operations = 0;  // of one thread, in one round
};

std::string registers(int first, int count) {
  std::string list;
  for (int index = first; index < first + count; ++index) {
    list += fmt::format("{}s{}", list.empty() ? "{" : ", ", index);
  }
  return list + "}";
}

// Sets `noise` to a pair of bf16 values that vary with `index`. Zeros would draw less power, and so
// run at a higher clock than real data does.
constexpr const char *make_noise = R"(
  mul.lo.u32 noise, index, 0x9E3779B1;
  mul.hi.u32 noise, noise, noise;
  mul.lo.u32 noise, noise, 0x9E3779B1;
  and.b32 noise, noise, 0x81FF81FF;
  or.b32 noise, noise, 0x3E003E00;
)";

PeakLoop multiply_add_loop() {
  PeakLoop loop{.sums = 8, .setup = "mov.b32 factor, noise;\n", .operations = 2 * 128};
  for (int step = 0; step < 128; ++step) {
    loop.body += fmt::format("fma.rn.f32 s{0}, s{0}, factor, factor;\n", step % loop.sums);
  }
  return loop;
}

PeakLoop mma_loop() {
  PeakLoop loop{.sums = 32, .operations = 32 * (2 * 16 * 8 * 16) / 32};
  for (int step = 0; step < 32; ++step) {
    loop.body += fmt::format(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {0}, "
        "{{noise, noise, noise, noise}}, {{noise, noise}}, {0};\n",
        registers(4 * step % loop.sums, 4));
  }
  return loop;
}

// Both operands are one tile of 256 rows of 128 swizzled bytes in shared memory.
PeakLoop wgmma_loop() {
  PeakLoop loop{.architecture = "sm_90a", .sums = 128, .operations = 8 * (2 * 64 * 256 * 16) / 128};
  loop.setup = fmt::format(R"(
  .shared .align 1024 .b8 tile[32768];
  .reg .b32 base, place;
  .reg .b64 matrix<4>;
  mov.u32 base, tile;
fill:
  {}
  mad.lo.u32 place, index, 4, base;
  st.shared.b32 [place], noise;
  add.u32 index, index, {};
  setp.lt.u32 again, index, 8192;
  @again bra fill;
  fence.proxy.async;
  bar.sync 0;
  bfe.u32 base, base, 4, 14;
  cvt.u64.u32 matrix0, base;
  or.b64 matrix0, matrix0, 0x4000004000010000;
  add.u64 matrix1, matrix0, 2;
  add.u64 matrix2, matrix0, 4;
  add.u64 matrix3, matrix0, 6;
)",
                           make_noise, threads);
  loop.body = "wgmma.fence.sync.aligned;\n";
  for (int step = 0; step < 8; ++step) {
    loop.body += fmt::format(
        "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {0}, matrix{1}, matrix{1}, "
        "1, 1, 1, 0, 0;\n",
        registers(0, loop.sums), step % 4);
  }
  loop.body += "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n";
  return loop;
}

std::string ptx_of(const PeakLoop &loop) {
  std::string first_values;
  std::string total;
  for (int sum = 0; sum < loop.sums; ++sum) {
    first_values += fmt::format("mov.f32 s{0}, {0}.0;\n", sum);
    total += fmt::format("add.f32 s0, s0, s{};\n", sum);
  }
  return fmt::format(R"(.version 8.0
.target {}
.address_size 64
.visible .entry peak(.param .u64 result) {{
  .reg .f32 factor, s<{}>;
  .reg .b32 index, noise, round;
  .reg .b64 address;
  .reg .pred again;
  mov.u32 index, %tid.x;
  {}{}{}
  mov.u32 round, 0;
next:
  {}
  add.u32 round, round, 1;
  setp.lt.u32 again, round, {};
  @again bra next;
  {}
  ld.param.u64 address, [result];
  st.f32 [address], s0;
  ret;
}})",
                     loop.architecture, loop.sums, make_noise, loop.setup, first_values, loop.body,
                     rounds, total);
}

double fastest(const runtime::Memory &memory, const std::function<void()> &queue) {
  Stopwatch stopwatch(memory);
  double least = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < attempts; ++attempt) {
    queue();
    stopwatch.start();
    queue();
    stopwatch.stop();
    least = std::min(least, stopwatch.microseconds());
  }
  return least;
}

// Operations a microsecond, or nothing if the driver cannot compile the loop for this GPU.
std::optional<double> measure_peak(const cuda::DeviceMemory &memory, const PeakLoop &loop,
                                   void *result) {
  const cuda::Driver &driver = cuda::driver();
  const cuda::Scope scope(memory);
  cuda::Handle module = nullptr;
  if (driver.load_module(&module, ptx_of(loop).c_str()) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<void, cuda::Result (*)(cuda::Handle)> owner(module, driver.unload_module);
  cuda::Handle function = nullptr;
  cuda::check(driver.get_function(&function, module, "peak"), "find a kernel");
  const unsigned blocks = blocks_a_multiprocessor * cuda::count_multiprocessors(0);
  std::array<void *, 1> parameters = {static_cast<void *>(&result)};
  const double microseconds = fastest(memory, [&] {
    cuda::check(driver.launch_kernel(function, blocks, 1, 1, threads, 1, 1, 0, nullptr,
                                     parameters.data(), nullptr),
                "launch a kernel");
  });
  return 1.0 * blocks * threads * rounds * loop.operations / microseconds;
}

}  // namespace

Ceilings measure_gpu(const cuda::DeviceMemory &memory) {
  const runtime::Block from = memory.allocate(copied_bytes);
  const runtime::Block to = memory.allocate(copied_bytes);
  const double copying =
      fastest(memory, [&] { memory.copy(to.get(), from.get(), copied_bytes, nullptr); });
  Ceilings ceilings{.bytes = 2 * copied_bytes / copying};

  if (const auto peak = measure_peak(memory, multiply_add_loop(), to.get())) {
    ceilings.operations[Unit::vectors] = *peak;
  }
  const bool has_wgmma = cuda::compute_capability(0) == 90;
  if (const auto peak = measure_peak(memory, has_wgmma ? wgmma_loop() : mma_loop(), to.get())) {
    ceilings.operations[Unit::half_cores] = *peak;
    ceilings.operations[Unit::tf32_cores] = *peak / 2;
  }
  return ceilings;
}

}  // namespace frit::tools
