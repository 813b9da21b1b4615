#include "ir/directive.h"

#include <algorithm>
#include <array>

#include "ir/error.h"

namespace frit {
namespace {

constexpr std::array<std::string_view, 5> names = {"schedule", "boundary", "fuse", "require_fused",
                                                   "require_kernels"};

template <typename Kind>
const Kind *find(const Directive &directive, const std::string &key) {
  const auto found = directive.attributes.find(key);
  return found == directive.attributes.end() ? nullptr : std::get_if<Kind>(&found->second);
}

}  // namespace

std::string_view name_of(Directive::Kind kind) {
  return names.at(static_cast<size_t>(kind));
}

std::optional<Directive::Kind> directive_named(std::string_view name) {
  const auto *found = std::ranges::find(names, name);
  if (found == names.end()) {
    return std::nullopt;
  }
  return static_cast<Directive::Kind>(found - names.begin());
}

const std::string &text_in(const Directive &directive, const std::string &key) {
  const auto *text = find<std::string>(directive, key);
  if (text == nullptr) {
    fail("it needs the attribute '{}', a string", key);
  }
  return *text;
}

int64_t integer_in(const Directive &directive, const std::string &key) {
  const auto *dim = find<Dim>(directive, key);
  const auto value = dim == nullptr ? std::nullopt : dim->constant();
  if (!value) {
    fail("it needs the attribute '{}', an integer", key);
  }
  return *value;
}

}  // namespace frit
