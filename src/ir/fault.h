#pragma once

#include <cstdint>
#include <string_view>

namespace frit {

// What a `check` found. A kernel reports the number, and runtime/faults.h puts it into words.
enum class Fault : uint8_t { index = 1, divisor, domain, assertion };

// As the attribute `fault` spells it.
std::string_view name_of(Fault fault);
// Throws an Error that lists the names there are.
Fault fault_named(std::string_view name);

}  // namespace frit
