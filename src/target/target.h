#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "schema/types.h"

namespace frit {

enum class Backend : uint8_t { cpu, cuda };

// What float32 models are narrowed to. With `f32` nothing is, and a model's own types stand.
enum class Precision : uint8_t { f32, tf32, bf16, f16 };

struct Target {
  Backend backend = Backend::cpu;
  // "avx2", "avx512" or "aarch64"; or "sm_80", "sm_90a" and the like. An artifact may have several,
  // each of which is planned and compiled apart.
  std::vector<std::string> architectures = {"avx2"};
  Precision precision = Precision::f32;
  // Whether a CPU's loop nests are printed as C++ for the system's compiler: the target "cpp".
  bool as_cpp = false;
};

std::string_view name_of(Backend backend);
// As --target spells it.
std::string_view name_of(const Target &target);
std::string_view name_of(Precision precision);
// Each throws an Error that lists the names there are.
Backend backend_named(std::string_view name);
Precision precision_named(std::string_view name);
// The precisions "int8" and "fp8" are those of contractions. This has that of all else.
Target target_named(std::string_view name, std::vector<std::string> architectures,
                    std::string_view precision);

// How many floats one of a CPU's vectors holds.
int vector_lanes(const Target &target);

// The type that a precision stores float32 values in.
ElementType stored_type(Precision precision);

// Throws unless Frit can compile for the architectures.
void verify(const Target &target);

}  // namespace frit
