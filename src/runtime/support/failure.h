#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "frit/runtime.h"

namespace frit::runtime {

// Every refusal of the runtime. It never leaves an artifact: the C interface returns its status.
class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string &message) : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

// Extents print as "[2, 3]".
template <typename Part>
void append(std::string &text, const Part &part) {
  if constexpr (std::is_integral_v<Part>) {
    text += std::to_string(part);
  } else if constexpr (std::is_convertible_v<Part, std::span<const int64_t>>) {
    const char *separator = "";
    text += '[';
    for (const int64_t extent : part) {
      text += separator + std::to_string(extent);
      separator = ", ";
    }
    text += ']';
  } else {
    text += part;
  }
}

template <typename... Parts>
std::string join(const Parts &...parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(frit_status status, const Parts &...parts) {
  throw Failure(status, join(parts...));
}

}  // namespace frit::runtime
