#pragma once

#include "runtime/program.h"

namespace frit::runtime {

// Throws if `weights` are in the artifact that this library came from, and a compile has
// since put another model there. Call it once they are open, as a compile brings them in last.
void check_own_folder(const char *weights, const frit_image_variant &variant,
                      const Program &program);

}  // namespace frit::runtime
