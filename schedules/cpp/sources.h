#pragma once

namespace frit {

// The text of includes.h, ../prelude.h and prelude.h, embedded when Frit is built.
extern const char *const cpp_prelude_source;

}  // namespace frit
