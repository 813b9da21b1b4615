#pragma once

#include <string>
#include <vector>

#include "target/target.h"

// The system's compilers and linker, as Frit calls them for a target.

namespace frit {

// Whether the target's code is for another kind of processor than this one.
bool is_foreign(const Target &target);

// The program that does for the target what `tool` does for this machine: "cc", "g++", "ld",
// "objcopy" or "ar".
std::string tool_for(const Target &target, const std::string &tool);

// What GCC and Clang need to compile the kernels that are printed for the target "cpp".
std::vector<std::string> printed_kernel_flags();
std::vector<std::string> processor_flags(const Target &target);
// Runs g++, whose OpenMP the runtime uses, with both of those and `arguments`.
std::vector<std::string> cpp_command(const Target &target,
                                     const std::vector<std::string> &arguments);

}  // namespace frit
