#pragma once

#include <string>
#include <string_view>

namespace frit {

// 32 hexadecimal digits that tell contents apart. It is 128-bit FNV-1a, which guards against
// accidents, and not against someone who seeks a collision.
std::string digest_of(std::string_view contents);

}  // namespace frit
