#pragma once

#include "runtime/image.h"
#include "schema/program.h"

namespace frit::runtime {

// The program was written by the compiler that linked this runtime, and so is trusted.
Program read_program(const frit_image_variant &variant);

}  // namespace frit::runtime
