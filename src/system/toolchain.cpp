#include "system/toolchain.h"

namespace frit {

bool is_foreign(const Target &target) {
  return target.architectures.at(0) == "aarch64";
}

std::string tool_for(const Target &target, const std::string &tool) {
  if (!is_foreign(target)) {
    return tool;
  }
  // Debian's cross compilers have no generic names.
  const std::string compiler = tool == "cc" ? "gcc" : "g++";
  return "aarch64-linux-gnu-" + (tool == "cc" || tool == "c++" ? compiler : tool);
}

std::vector<std::string> printed_kernel_flags(const Target &target) {
  // The source spells out each multiply-add that may be fused. Kernels read neither errno nor the
  // floating-point flags, and keeping those would keep loops from being vectorised.
  std::vector<std::string> flags = {"-std=c++17",
                                    "-O3",
                                    "-fPIC",
                                    "-fopenmp",
                                    "-ffp-contract=off",
                                    "-fno-math-errno",
                                    "-fno-trapping-math",
                                    "-fno-strict-aliasing"};
  if (!is_foreign(target)) {
    flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  }
  if (target.architectures[0] == "avx512") {
    flags.insert(flags.end(), {"-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl",
                               "-mprefer-vector-width=512"});
  }
  return flags;
}

}  // namespace frit
