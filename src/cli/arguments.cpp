#include "cli/arguments.h"

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <string_view>

namespace frit::cli {
namespace {

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const char *end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> parse_size(std::string_view text) {
  return text.starts_with('-') ? std::nullopt : parse_number<int64_t>(text);
}

std::optional<Range> parse_range(std::string_view text) {
  const size_t dots = text.find("..");
  const auto min = parse_size(text.substr(0, dots));
  const auto max = dots == std::string::npos ? min : parse_size(text.substr(dots + 2));
  return min && max && *min <= *max ? std::optional(Range{*min, *max}) : std::nullopt;
}

std::optional<std::string> parse_name(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

struct Syntax {
  std::string_view option;
  std::string_view form;
  // Whether the name may have an equals sign, or else the value may.
  bool splits_at_last = false;
};

template <typename Value>
std::map<std::string, Value> parse_named(const std::vector<std::string> &arguments,
                                         const Syntax &syntax,
                                         std::optional<Value> (*parse)(std::string_view)) {
  std::map<std::string, Value> values;
  for (const std::string &argument : arguments) {
    const size_t equals = syntax.splits_at_last ? argument.rfind('=') : argument.find('=');
    const bool has_name = equals != std::string::npos && equals > 0;
    const std::optional<Value> value = has_name ? parse(argument.substr(equals + 1)) : std::nullopt;
    if (!value) {
      throw UsageError(fmt::format("{} takes {}, not '{}'", syntax.option, syntax.form, argument));
    }
    const std::string name = argument.substr(0, equals);
    if (!values.emplace(name, *value).second) {
      throw UsageError(fmt::format("{} gives '{}' twice", syntax.option, name));
    }
  }
  return values;
}

}  // namespace

std::map<std::string, std::string> parse_states(const std::vector<std::string> &arguments) {
  return parse_named(arguments, {"--state", "PAST=PRESENT"}, parse_name);
}

std::map<std::string, Range> parse_ranges(const std::vector<std::string> &arguments) {
  return parse_named(arguments, {"--dim", "NAME=SIZE or NAME=MIN..MAX with MIN <= MAX", true},
                     parse_range);
}

SymbolValues parse_sizes(const std::vector<std::string> &arguments, std::string_view option) {
  return parse_named(arguments, {option, "NAME=SIZE", true}, parse_size);
}

std::vector<SymbolValues> parse_specializations(const std::vector<std::string> &arguments) {
  std::vector<SymbolValues> specializations;
  for (const std::string &argument : arguments) {
    std::vector<std::string> sizes(1);
    for (const char character : argument) {
      if (character == ',') {
        sizes.emplace_back();
      } else {
        sizes.back() += character;
      }
    }
    specializations.push_back(parse_sizes(sizes, "--specialize"));
  }
  return specializations;
}

std::map<std::string, double> parse_fills(const std::vector<std::string> &arguments) {
  return parse_named(arguments, {"--fill", "NAME=NUMBER", true}, parse_number<double>);
}

std::map<std::string, std::string> parse_inputs(const std::vector<std::string> &arguments) {
  return parse_named(arguments, {"--input", "NAME=FILE.npy"}, parse_name);
}

}  // namespace frit::cli
