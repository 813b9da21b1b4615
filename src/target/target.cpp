#include "target/target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <utility>

#include "ir/error.h"

namespace frit {
namespace {

constexpr std::array<std::string_view, 2> backends = {"cpu", "cuda"};
constexpr std::array<std::string_view, 3> targets = {"cpu", "cuda", "cpp"};
constexpr std::array<std::string_view, 5> processors = {"avx2", "avx512", "avx512_bf16",
                                                        "avx512_amx", "aarch64"};
constexpr std::array<std::string_view, 6> precisions = {"f32", "tf32", "bf16",
                                                        "f16", "int8", "fp8"};

template <typename Choice>
Choice choose(std::string_view what, std::span<const std::string_view> names,
              std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail("there is no {} '{}'; choose one of {}", what, name, fmt::join(names, ", "));
  }
  return static_cast<Choice>(found - names.begin());
}

bool is_supported_gpu(std::string_view name) {
  if (!name.starts_with("sm_")) {
    return false;
  }
  int capability = 0;
  const auto parsed = std::from_chars(name.begin() + 3, name.end(), capability);
  const std::string_view suffix(parsed.ptr, name.end());
  return capability >= 80 && (suffix.empty() || suffix == "a");
}

}  // namespace

std::string_view name_of(Backend backend) {
  return backends.at(static_cast<size_t>(backend));
}

std::string_view name_of(const Target &target) {
  return target.as_cpp ? targets.back() : name_of(target.backend);
}

std::string_view name_of(Precision precision) {
  return precisions.at(static_cast<size_t>(precision));
}

Backend backend_named(std::string_view name) {
  return choose<Backend>("target", backends, name);
}

Precision precision_named(std::string_view name) {
  return choose<Precision>(
      "precision", std::span(precisions).first(static_cast<size_t>(Precision::f16) + 1), name);
}

Target target_named(std::string_view name, std::vector<std::string> architectures,
                    std::string_view precision) {
  const bool as_cpp = targets.at(choose<size_t>("target", targets, name)) == targets.back();
  const Backend backend = as_cpp ? Backend::cpu : backend_named(name);
  const bool is_quantized =
      choose<size_t>("precision", precisions, precision) > static_cast<size_t>(Precision::f16);
  const Precision others = backend == Backend::cuda ? Precision::bf16 : Precision::f32;
  return {backend, std::move(architectures), is_quantized ? others : precision_named(precision),
          as_cpp};
}

int vector_lanes(const Target &target) {
  const std::string &architecture = target.architectures.at(0);
  if (architecture == "aarch64") {
    return 4;
  }
  return architecture.starts_with("avx512") ? 16 : 8;
}

ElementType stored_type(Precision precision) {
  if (precision == Precision::bf16) {
    return ElementType::bf16;
  }
  return precision == Precision::f16 ? ElementType::f16 : ElementType::f32;
}

void verify(const Target &target) {
  const auto &names = target.architectures;
  if (names.empty()) {
    fail("the {} target needs an architecture", name_of(target));
  }
  for (const std::string &name : names) {
    if (target.backend == Backend::cuda && !is_supported_gpu(name)) {
      fail("'{}' is not a CUDA architecture from sm_80 on, such as sm_80 or sm_90a", name);
    }
    if (target.backend == Backend::cpu && std::ranges::count(processors, name) == 0) {
      fail(
          "'{}' is not an architecture of the {} target; choose avx2 or avx512, avx512_bf16, "
          "avx512_amx, or aarch64",
          name, name_of(target));
    }
    if (std::ranges::count(names, name) > 1) {
      fail("the architecture '{}' is named twice", name);
    }
  }
  if (names.size() > 1 && target.as_cpp) {
    fail("the cpp target takes one architecture");
  }
  if (names.size() > 1 && std::ranges::count(names, "aarch64") > 0) {
    fail("a library is for x86-64 or for aarch64, so compile for aarch64 apart");
  }
}

}  // namespace frit
