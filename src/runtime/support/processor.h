#pragma once

#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace frit::runtime {

// Whether this processor, and the operating system, can run code for a CPU architecture.
inline bool processor_runs(std::string_view architecture) {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Clang 14's builtin does not know F16C.
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features & bit_F16C) != 0;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  // Halide has the dot products only with all of Zen 4's extensions, which Cooper Lake lacks.
  const bool bf16 = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi2");
  // Kernels for AMX do without it where it is not granted.
  const bool is_wide = architecture == "avx512" || architecture == "avx512_amx";
  return avx2 && (architecture == "avx2" || (is_wide && avx512) ||
                  (architecture == "avx512_bf16" && avx512 && bf16));
#else
  // Every AArch64 processor has NEON, and printed C++ is built for the processor that it runs on.
  return !architecture.empty();
#endif
}

// Asks Linux, once, to keep AMX's registers for this process's threads.
inline bool is_amx_granted() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  static const bool is_granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_granted;
#else
  return false;
#endif
}

// Whether an architecture for bf16 is quicker here than plain AVX-512. On Intel's processors a dot
// product is slower than widening, and two multiply-adds.
inline bool prefers_for_bf16([[maybe_unused]] std::string_view architecture) {
#ifdef __x86_64__
  return processor_runs(architecture) &&
         (architecture == "avx512_amx" ? is_amx_granted() : __builtin_cpu_is("amd"));
#else
  return false;
#endif
}

}  // namespace frit::runtime
