#include "system/toolchain.h"

namespace frit {

bool is_foreign(const Target &target) {
  return target.architectures.at(0) == "aarch64";
}

std::string tool_for(const Target &target, const std::string &tool) {
  // Debian's cross compiler has no generic name.
  return is_foreign(target) ? "aarch64-linux-gnu-" + (tool == "cc" ? "gcc" : tool) : tool;
}

// The source spells out each multiply-add that may be fused. Kernels read neither errno nor the
// floating-point flags, and keeping those right would keep loops from being vectorised.
std::vector<std::string> printed_kernel_flags() {
  return {"-std=c++17",
          "-O3",
          "-fPIC",
          "-fopenmp",
          "-ffp-contract=off",
          "-fno-math-errno",
          "-fno-trapping-math",
          "-fno-strict-aliasing"};
}

std::vector<std::string> processor_flags(const Target &target) {
  if (is_foreign(target)) {
    return {};
  }
  std::vector<std::string> flags = {"-mavx2", "-mfma", "-mf16c"};
  if (target.architectures[0].starts_with("avx512")) {
    flags.insert(flags.end(), {"-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl",
                               "-mprefer-vector-width=512"});
  }
  return flags;
}

std::vector<std::string> cpp_command(const Target &target,
                                     const std::vector<std::string> &arguments) {
  std::vector<std::string> command = {tool_for(target, "g++")};
  for (const auto &words : {printed_kernel_flags(), processor_flags(target), arguments}) {
    command.insert(command.end(), words.begin(), words.end());
  }
  return command;
}

}  // namespace frit
