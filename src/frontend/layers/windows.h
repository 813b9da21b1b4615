#pragma once

#include <string_view>

#include "frontend/layers.h"

namespace frit {

// One list of a `Window` over `x`, checked. An empty one gives `least` for each position axis.
template <typename List>
Shape one_an_axis(const Array &x, std::string_view name, const List &list, int64_t least) {
  const Shape values = list.empty() ? Shape(x.rank() - 2, least) : Shape(list.begin(), list.end());
  bool fits = std::ssize(values) == x.rank() - 2;
  for (const Dim &value : values) {
    fits = fits && always_at_most(least, value);
  }
  if (!fits) {
    fail("windows over {} need {} {} of at least {}, not {}", x.text(), x.rank() - 2, name, least,
         text_of(values));
  }
  return values;
}

}  // namespace frit
