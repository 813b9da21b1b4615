#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tune/trial.h"

namespace frit::tools {

// What became of one candidate.
struct Outcome {
  Settings settings;
  // Timed in turns with the defaults, so that their ratio is free of any drift.
  double microseconds = 0;
  double default_microseconds = 0;
  std::string failure;  // or empty

  double speedup() const { return microseconds > 0 ? default_microseconds / microseconds : 0; }
};

// Every outcome so far, in a file of JSON lines that only grows. A search resumes from it, and the
// process that times a trial reports through it.
class TuningLog {
 public:
  // The file is made if there is none.
  explicit TuningLog(std::filesystem::path file);

  const std::filesystem::path &file() const { return file_; }
  // Reads what another process has added.
  void reload();
  void add(const Trial &trial, const Outcome &outcome);

  // Those of the trial's kernel, device and sizes, whichever trial they came from.
  std::vector<Outcome> outcomes_of(const Trial &trial) const;
  bool has(const Trial &trial, const Settings &settings) const;

 private:
  std::filesystem::path file_;
  std::map<std::string, std::vector<Outcome>> outcomes_;
};

// The fastest, or the defaults if none beats them by more than noise might. Its times are 0 if
// nothing has been timed.
Outcome best_of(const std::vector<Outcome> &outcomes);

}  // namespace frit::tools
