// The parser of `.frit` files.

#include "ir/text.h"

#include "target.h"

void frit::fuzz::check(std::string_view input) {
  if (const auto model = accepted([&] { return parse_model(input); })) {
    // Kernels reach their workers as text, so whatever is printed must be readable.
    parse_model(text_of(*model));
  }
}
