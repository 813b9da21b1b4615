#pragma once

// The text of the .cuh files beside this one, embedded when Frit is built.

namespace frit {

extern const char *const prelude_source;
extern const char *const mma_source;
extern const char *const matrix_product_source;
extern const char *const attention_source;

}  // namespace frit
