#include "kernel/parameters.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/error.h"
#include "ir/quote.h"
#include "ir/scanner.h"

namespace frit {

ScheduleParameters::ScheduleParameters(const std::vector<std::string> &settings) {
  for (const std::string &setting : settings) {
    Scanner scanner(setting);
    const std::string name = scanner.name();
    scanner.expect("=");
    settings_[name] = static_cast<int>(scanner.integer());
  }
}

int ScheduleParameters::declare(const std::string &name, const std::vector<int> &candidates) {
  if (name.empty() || !std::ranges::all_of(name, is_identifier_character)) {
    fail("a schedule's parameter is named with letters, digits and '_', not {}", quote(name));
  }
  if (candidates.empty()) {
    fail("the schedule's parameter '{}' needs a default", name);
  }
  std::vector<int> &known = declared_[name];
  for (const int candidate : candidates) {
    if (std::ranges::count(known, candidate) == 0) {
      known.push_back(candidate);
    }
  }
  const auto setting = settings_.find(name);
  const bool is_set = setting != settings_.end() && std::ranges::count(candidates, setting->second);
  return is_set ? setting->second : candidates.front();
}

std::string ScheduleParameters::report() const {
  std::string text;
  for (const auto &[name, candidates] : declared_) {
    text += fmt::format("{} {}\n", name, fmt::join(candidates, " "));
  }
  return text;
}

}  // namespace frit
