#include "driver/digest.h"

#include <fmt/core.h>

#include <cstdint>

namespace frit {

std::string digest_of(std::string_view contents) {
  constexpr __uint128_t prime = (__uint128_t{1} << 88) + 0x13B;
  __uint128_t hash = (__uint128_t{0x6C62272E07BB0142} << 64) + 0x62B821756295C58D;
  for (const char byte : contents) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * prime;
  }
  return fmt::format("{:016x}{:016x}", static_cast<uint64_t>(hash >> 64),
                     static_cast<uint64_t>(hash));
}

}  // namespace frit
