#pragma once

#include <string_view>

namespace frit::runtime {

// Whether this processor, and the operating system, can run code for a CPU architecture.
inline bool processor_runs(std::string_view architecture) {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx2 && (architecture == "avx2" || (architecture == "avx512" && avx512));
#else
  // Every AArch64 processor has NEON, and printed C++ is built for the processor that it runs on.
  return !architecture.empty();
#endif
}

}  // namespace frit::runtime
