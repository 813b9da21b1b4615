#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace frit {

// Every refusal of the compiler. The message is for the user, and names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments &&...arguments) {
  throw Error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

inline void require(bool condition, std::string_view message) {
  if (!condition) {
    fail("{}", message);
  }
}

}  // namespace frit
