#include "driver/architecture.h"

#include <fmt/format.h>

#include <optional>

#include "ir/error.h"
#include "runtime/support/cuda_driver.h"
#include "runtime/support/failure.h"
#include "runtime/support/processor.h"

namespace frit {
namespace {

constexpr int oldest_capability = 80;
// Its fastest instructions need the architecture with the suffix "a".
constexpr int hopper_capability = 90;

std::optional<int> gpu_capability() {
  try {
    return runtime::cuda::compute_capability(0);
  } catch (const runtime::Failure &) {
    return std::nullopt;
  }
}

bool multiplies_bf16(const Model &model) {
  for (const Entry &entry : model.entries) {
    for (Value value = 0; value < entry.graph.size(); ++value) {
      const Node &node = entry.graph[value];
      if (class_of(node.op) == OpClass::contraction && node.type == ElementType::bf16) {
        return true;
      }
    }
  }
  return false;
}

void choose_processor(ChosenTarget &chosen, bool uses_bf16) {
  if (!runtime::processor_runs("avx2")) {
    fail("this processor lacks AVX2, which Frit's code needs; to compile for another, give --arch");
  }
  std::string architecture = runtime::processor_runs("avx512") ? "avx512" : "avx2";
  // For any other type these would gain nothing, and may keep the artifact off older processors.
  for (const char *special : {"avx512_bf16", "avx512_amx"}) {
    if (uses_bf16 && !chosen.target.as_cpp && runtime::prefers_for_bf16(special)) {
      architecture = special;
    }
  }
  chosen.target.architectures = {architecture};
  chosen.origin = "this machine's processor";
}

void choose_gpu(ChosenTarget &chosen) {
  const std::optional<int> capability = gpu_capability();
  if (capability && *capability >= oldest_capability) {
    chosen.target.architectures = {
        fmt::format("sm_{}{}", *capability, *capability == hopper_capability ? "a" : "")};
    chosen.origin = "this machine's GPU";
  } else {
    chosen.target.architectures = {"sm_80", "sm_90a"};
    chosen.origin = capability ? "the default, as this machine's GPU is older than sm_80"
                               : "the default, as this machine has no GPU";
  }
}

}  // namespace

bool depends_on_model(const Target &target) {
  return target.architectures.empty() && target.backend == Backend::cpu;
}

ChosenTarget choose_target(const Target &target, const Model &model) {
  ChosenTarget chosen{.target = target};
  if (depends_on_model(target)) {
    choose_processor(chosen, target.precision == Precision::bf16 || multiplies_bf16(model));
  } else if (target.architectures.empty()) {
    choose_gpu(chosen);
  }
  verify(chosen.target);
  return chosen;
}

std::vector<Target> one_for_each_architecture(const Target &target) {
  std::vector<Target> targets;
  for (const std::string &name : target.architectures) {
    targets.emplace_back(target).architectures = {name};
  }
  return targets;
}

std::string architectures_text(const Target &target) {
  return fmt::format("{}", fmt::join(target.architectures, ","));
}

}  // namespace frit
