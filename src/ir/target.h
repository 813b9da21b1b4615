#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

enum class Backend : uint8_t { cpu, cuda };

// What float32 models are narrowed to. With `f32` nothing is, and a model's own types stand.
enum class Precision : uint8_t { f32, tf32, bf16, f16 };

struct Target {
  Backend backend = Backend::cpu;
  // "avx2" or "avx512"; or any number of "sm_80", "sm_90a" and the like.
  std::vector<std::string> architectures = {"avx2"};
  Precision precision = Precision::f32;
};

std::string_view name_of(Backend backend);
std::string_view name_of(Precision precision);
// Each throws an Error that lists the names there are.
Backend backend_named(std::string_view name);
Precision precision_named(std::string_view name);

// Throws unless Frit can compile for the architectures.
void verify(const Target &target);

}  // namespace frit
