#include "tune/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "ir/quote.h"
#include "system/files.h"
#include "system/replacing.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;

// Whether a line of a file of records is one for the same kernel and device.
bool is_about(const std::string &line, const Record &subject) {
  if (line.find(subject.name) == std::string::npos) {
    return false;
  }
  const std::vector<Record> records = parse_records(records_heading() + "\n" + line);
  return !records.empty() && records[0].subject == subject.subject &&
         records[0].name == subject.name && records[0].conditions == subject.conditions;
}

// Only blank lines and comments come before it.
bool is_heading(const std::string &line) {
  const size_t start = line.find_first_not_of(" \t\r");
  return start != std::string::npos && line[start] != '#';
}

}  // namespace

void write_findings(const fs::path &file, const std::vector<Trial> &kernels, const TuningLog &log) {
  std::istringstream text(fs::exists(file) ? read_file(file) : records_heading());
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  if (const auto heading = std::ranges::find_if(lines, is_heading); heading != lines.end()) {
    const size_t comment = heading->find('#');
    *heading =
        records_heading() + (comment == std::string::npos ? "" : "  " + heading->substr(comment));
  }
  for (const Trial &kernel : kernels) {
    const Outcome best = best_of(log.outcomes_of(kernel));
    if (best.microseconds > 0) {
      Record record = kernel.subject;
      record.settings = best.settings;
      std::erase_if(lines, [&](const std::string &line) { return is_about(line, record); });
      lines.push_back(fmt::format("{}  # {:.2f} times the defaults' speed on {}", text_of(record),
                                  best.speedup(), quote(kernel.label)));
    }
  }
  std::string whole;
  for (const std::string &line : lines) {
    whole += line + "\n";
  }
  replace_file(file, whole);
}

std::string findings_text(const std::vector<Trial> &kernels, const TuningLog &log) {
  constexpr const char *columns = "{:>5} {:>10} {:>10} {:>5} {:>6}  {}\n";
  std::string text = fmt::format(columns, "count", "default us", "best us", "tried", "failed",
                                 "kernel or boundary, shape, first layer: settings");
  double before = 0;
  double after = 0;
  for (const Trial &kernel : kernels) {
    const std::vector<Outcome> outcomes = log.outcomes_of(kernel);
    const Outcome best = best_of(outcomes);
    const auto failed = std::ranges::count_if(
        outcomes, [](const Outcome &outcome) { return !outcome.failure.empty(); });
    if (best.microseconds > 0) {
      text +=
          fmt::format(columns, kernel.uses, fmt::format("{:.2f}", best.default_microseconds),
                      fmt::format("{:.2f}", best.microseconds), outcomes.size(), failed,
                      fmt::format("{} {}: {}", kernel.subject.name, kernel.label,
                                  best.settings.empty() ? "the defaults" : text_of(best.settings)));
      // A close call's kernels are counted as kernels.
      if (kernel.subject.subject == Record::Subject::kernel) {
        before += kernel.uses * best.default_microseconds;
        after += kernel.uses * best.microseconds;
      }
    }
  }
  return text + fmt::format(
                    "Timed alone, these kernels sum to {:.1f} us with the defaults, and to {:.1f} "
                    "us tuned\n",
                    before, after);
}

}  // namespace frit::tools
