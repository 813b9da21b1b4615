#include <doctest/doctest.h>
#include <fmt/core.h>

#include "planning.h"
#include "schedules/cuda/gemm/choose.h"

namespace frit {
namespace {

// What a block may ask for, on every card that runs the architecture's code.
struct Limits {
  const char *architecture;
  int64_t shared_kilobytes;
  int cluster;
};
constexpr std::array all_limits = {Limits{"sm_80", 99, 1},   Limits{"sm_86", 99, 1},
                                   Limits{"sm_89", 99, 1},   Limits{"sm_90", 99, 8},
                                   Limits{"sm_90a", 227, 8}, Limits{"sm_120", 99, 8}};

cuda::Templates templates_of(const Graph &kernel, const Machine &machine) {
  ScheduleParameters defaults;
  const std::any tiling = decide(describe_fusion(kernel, machine, defaults)).choice.tiling;
  if (const auto *gemm = std::any_cast<cuda::GemmTiling>(&tiling)) {
    return gemm->templates;
  }
  const auto *attention = std::any_cast<cuda::Templates>(&tiling);
  return attention == nullptr ? cuda::Templates() : *attention;
}

void check_fit(const std::string &body) {
  CAPTURE(body);
  for (const Limits &limits : all_limits) {
    const std::string architecture = limits.architecture;
    CAPTURE(architecture);
    size_t checked = 0;
    for (const Precision precision : {Precision::f32, Precision::tf32, Precision::bf16}) {
      const Target target{
          .backend = Backend::cuda, .architectures = {architecture}, .precision = precision};
      const Machine machine = machine_for(target);
      for (const Graph &kernel : plan_text(body, target).kernels) {
        for (const TensorCoreTemplate &tiles : templates_of(kernel, machine)) {
          const Grid &grid = tiles.grid;
          CAPTURE(tiles.name);
          CHECK(grid.shared_bytes <= limits.shared_kilobytes * 1024);
          CHECK(grid.threads[0] * grid.threads[1] * grid.threads[2] <= 1024);
          CHECK(grid.cluster <= limits.cluster);
          ++checked;
        }
      }
    }
    CHECK(checked > 0);
  }
}

TEST_CASE("every GEMM's template fits its machine") {
  for (const std::string type : {"f32", "f16"}) {
    for (const std::string rows : {"1", "8", "n", "8192"}) {
      for (const auto &[depth, columns] : {std::pair{72, 37}, {3072, 4096}, {24576, 256}}) {
        check_fit(fmt::format(R"(
          %x = input {0}[{1}, {2}] name="x"
          %w = weight {0}[{2}, {3}] name="w"
          %y = matmul(%x, %w)
          output y = %y)",
                              type, rows, depth, columns));
      }
    }
  }
}

TEST_CASE("every convolution's template fits its machine") {
  for (const std::string type : {"f32", "f16"}) {
    for (const auto &[side, channels, window, groups] :
         {std::array{224, 3, 7, 1}, {56, 64, 3, 1}, {7, 2048, 1, 1}, {14, 512, 3, 32}}) {
      check_fit(fmt::format(R"(
        %x = input {0}[n, {1}, {1}, {2}] name="x"
        %w = weight {0}[{3}, {3}, {4}, 512] name="w"
        %y = convolution(%x, %w) groups={5} strides=[1, 1] dilations=[1, 1] before=[1, 1] after=[1, 1]
        output y = %y)",
                            type, side, channels, window, channels / groups, groups));
    }
  }
}

TEST_CASE("every attention's template fits its machine") {
  for (const std::string type : {"f32", "f16"}) {
    for (const std::string queries : {"1", "8", "n", "4096"}) {
      for (const auto &[depth, width] : {std::pair{20, 7}, {64, 64}, {192, 128}, {256, 256}}) {
        check_fit(fmt::format(R"(
          %q = input {0}[8, {1}, {2}] name="q"
          %keys = input {0}[4096, {2}] name="keys"
          %values = input {0}[4096, {3}] name="values"
          %k = reindex(%keys) {0}[8, 4096, {2}] indices=[$1, $2]
          %v = reindex(%values) {0}[8, 4096, {3}] indices=[$1, $2]
          %y = attention(%q, %k, %v) scale=0.1 causal=0 masked_rows="nan"
          output y = %y)",
                              type, queries, depth, width));
      }
    }
  }
}

}  // namespace
}  // namespace frit
