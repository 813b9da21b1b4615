#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace frit {

std::string_view name_of(Directive::Kind kind);
std::optional<Directive::Kind> directive_named(std::string_view name);

// Each throws if the attribute is missing or of another kind.
const std::string &text_in(const Directive &directive, const std::string &key);
int64_t integer_in(const Directive &directive, const std::string &key);

}  // namespace frit
