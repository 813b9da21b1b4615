#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "runtime/image.h"

// The choice among an artifact's architectures, which each target makes by its own measure.

namespace frit::runtime {

inline std::span<const frit_image_variant> variants() {
  return {static_cast<const frit_image_variant *>(frit_image_variants), frit_image_variant_count};
}

inline bool is_ptx(std::string_view architecture) {
  return architecture.starts_with("compute_");
}

// The variant whose architecture scores highest, or null if all score 0.
template <typename Score>
const frit_image_variant *best_variant(const Score &score) {
  const auto best = std::ranges::max_element(
      variants(), {},
      [&](const frit_image_variant &variant) { return score(variant.architecture); });
  return score(best->architecture) == 0 ? nullptr : &*best;
}

// Those that --arch named.
inline std::string architecture_names() {
  std::string names;
  for (const frit_image_variant &variant : variants()) {
    if (!is_ptx(variant.architecture)) {
      names.append(names.empty() ? "" : ", ").append(variant.architecture);
    }
  }
  return names;
}

}  // namespace frit::runtime
