#include "ir/fault.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/error.h"

namespace frit {
namespace {

constexpr std::array<std::string_view, 4> names = {"index", "divisor", "domain", "assertion"};

}  // namespace

std::string_view name_of(Fault fault) {
  return names.at(static_cast<size_t>(fault) - 1);
}

Fault fault_named(std::string_view name) {
  const auto position = std::ranges::find(names, name) - names.begin();
  if (position == std::ssize(names)) {
    fail("there is no fault '{}'; choose one of {}", name, fmt::join(names, ", "));
  }
  return static_cast<Fault>(position + 1);
}

}  // namespace frit
