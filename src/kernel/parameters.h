#pragma once

#include <map>
#include <string>
#include <vector>

namespace frit {

// The choices that one kernel's schedule leaves open, and what a record has made of them.
class ScheduleParameters {
 public:
  // Each setting is NAME=VALUE.
  explicit ScheduleParameters(const std::vector<std::string> &settings = {});

  // The setting of that name if it is among the candidates, and else the first of them.
  int declare(const std::string &name, const std::vector<int> &candidates);

  // A line for each that was declared: its name, then its candidates, the default first.
  std::string report() const;

 private:
  std::map<std::string, int> settings_;
  std::map<std::string, std::vector<int>> declared_;
};

}  // namespace frit
