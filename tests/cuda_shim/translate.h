#pragma once

#include <string>
#include <string_view>

namespace shim {

// Rewrites what the macros of prelude.h cannot: each `asm` statement becomes a call of the
// emulator, and each `extern __shared__` array the block's memory. Lines keep their numbers. At the
// end, each kernel is exported as a `Kernel`.
std::string translate(std::string_view source);

}  // namespace shim
