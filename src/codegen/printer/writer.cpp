#include "codegen/printer/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "ir/quote.h"

namespace frit {

void Writer::line(const std::string &text) {
  text_ += text.empty() ? "\n" : fmt::format("{:{}}{}\n", "", 2 * depth_, text);
}

void Writer::open(const std::string &header) {
  line(header + " {");
  ++depth_;
}

void Writer::close(const std::string &suffix) {
  --depth_;
  line("}" + suffix);
}

std::string Writer::fresh_name(const std::string &wish) {
  // Halide's names list every split that led to them, and end in numbers of its own. The letters
  // of the last part say enough.
  const std::string name = scheduled_name(wish);
  std::string stem = identifier_for(name.substr(name.rfind('.') + 1));
  stem.erase(stem.find_last_not_of("0123456789_") + 1);
  stem = stem.empty() ? "v" : stem;
  return fmt::format("{}{}", stem, uses_[stem]++);
}

std::string scheduled_name(const std::string &loop) {
  return loop.ends_with(".rebased") ? loop.substr(0, loop.rfind('.')) : loop;
}

std::string identifier_for(std::string name) {
  std::ranges::replace_if(name, std::not_fn(is_identifier_character), '_');
  return name;
}

}  // namespace frit
