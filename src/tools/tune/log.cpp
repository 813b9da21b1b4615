#include "tune/log.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "ir/error.h"
#include "system/files.h"

namespace frit::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view heading = R"({"format":"frit-tuning-log","version":1})";
constexpr double least_speedup = 1.02;

std::string key_of(const Trial &trial) {
  std::string key = text_of(trial.subject);
  for (const auto &[name, size] : trial.dims) {
    key += fmt::format(" {}={}", name, size);
  }
  return key;
}

}  // namespace

TuningLog::TuningLog(std::filesystem::path file) : file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) {
    write_file(file_, heading);
  }
  reload();
}

void TuningLog::reload() {
  std::istringstream lines(read_file(file_));
  std::string line;
  if (!std::getline(lines, line) || line != heading) {
    fail("{} is not a tuning log of this version; move it away", file_.string());
  }
  outcomes_.clear();
  while (std::getline(lines, line)) {
    try {
      const Json json = Json::parse(line);
      outcomes_[json.at("subject")].push_back({json.at("settings"), json.value("us", 0.0),
                                               json.value("default_us", 0.0),
                                               json.value("failure", "")});
    } catch (const Json::exception &) {
      continue;  // A kill cut the line short, so its candidate is tried again.
    }
  }
}

void TuningLog::add(const Trial &trial, const Outcome &outcome) {
  Json json = {{"subject", key_of(trial)}, {"settings", outcome.settings}};
  if (outcome.failure.empty()) {
    json["us"] = outcome.microseconds;
    json["default_us"] = outcome.default_microseconds;
  } else {
    json["failure"] = outcome.failure;
  }
  // Each starts its own line, in case the one before was cut short.
  const std::string line = "\n" + json.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (!(std::ofstream(file_, std::ios::app) << line << std::flush)) {
    fail("cannot write {}: {}", file_.string(), system_reason());
  }
  outcomes_[key_of(trial)].push_back(outcome);
}

std::vector<Outcome> TuningLog::outcomes_of(const Trial &trial) const {
  const auto found = outcomes_.find(key_of(trial));
  return found == outcomes_.end() ? std::vector<Outcome>() : found->second;
}

bool TuningLog::has(const Trial &trial, const Settings &settings) const {
  return std::ranges::count(outcomes_of(trial), settings, &Outcome::settings) > 0;
}

Outcome best_of(const std::vector<Outcome> &outcomes) {
  const auto best = std::ranges::max_element(outcomes, {}, &Outcome::speedup);
  if (best == outcomes.end() || !best->failure.empty()) {
    return {};
  }
  // A disturbance only ever slows a kernel down, so the defaults' least time is the surest.
  double usual = best->default_microseconds;
  for (const Outcome &outcome : outcomes) {
    usual = outcome.failure.empty() ? std::min(usual, outcome.default_microseconds) : usual;
  }
  return best->speedup() >= least_speedup ? Outcome{best->settings, usual / best->speedup(), usual}
                                          : Outcome{{}, usual, usual};
}

}  // namespace frit::tools
