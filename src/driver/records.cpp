#include "driver/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/error.h"
#include "ir/quote.h"
#include "ir/scanner.h"
#include "system/files.h"

namespace frit {
namespace {

template <typename Check>
bool passes(const Check &check) {
  try {
    check();
    return true;
  } catch (const Error &) {
    return false;
  }
}

// A misspelt condition would never hold, and nothing would say so.
void check_condition(const std::string &word) {
  const auto is_architecture_of = [&](Backend backend) {
    return passes([&] { verify(Target{.backend = backend, .architectures = {word}}); });
  };
  if (!passes([&] { target_named(word, {}, "f32"); }) && !passes([&] { precision_named(word); }) &&
      !is_architecture_of(Backend::cpu) && !is_architecture_of(Backend::cuda)) {
    fail("{} is no target, architecture or precision, and has no =VALUE", quote(word));
  }
}

void parse_setting(Scanner &scanner, const std::string &name, Settings &settings) {
  const int64_t value = scanner.integer();
  if (!std::in_range<int>(value)) {
    fail("the value of '{}' is too large", name);
  }
  if (!settings.emplace(name, static_cast<int>(value)).second) {
    fail("'{}' is set twice", name);
  }
}

Record parse_record(Scanner &scanner, int64_t version) {
  Record record;
  if (scanner.accept("layer")) {
    record.subject = Record::Subject::layer;
  } else if (version > 1 && scanner.accept("boundary")) {
    record.subject = Record::Subject::boundary;
  } else if (!scanner.accept("kernel")) {
    scanner.unexpected(version > 1 ? "'kernel', 'layer' or 'boundary'" : "'kernel' or 'layer'");
  }
  record.name = scanner.name();
  while (!scanner.peek_word().empty()) {
    const std::string word = scanner.name();
    if (scanner.accept("=")) {
      parse_setting(scanner, word, record.settings);
    } else {
      check_condition(word);
      record.conditions.push_back(word);
    }
  }
  const auto is_foreign = [](const auto &setting) {
    return setting.first != "fused" || (setting.second != 0 && setting.second != 1);
  };
  if (record.subject == Record::Subject::boundary &&
      std::ranges::any_of(record.settings, is_foreign)) {
    fail("a boundary takes only fused=0 or fused=1");
  }
  scanner.end_line();
  return record;
}

}  // namespace

bool Record::holds_for(const Target &target) const {
  return std::ranges::all_of(conditions, [&](const std::string &word) {
    // It has the same vectors, and is what bf16 may pick in place of avx512.
    if (word == "avx512" && !target.as_cpp && target.architectures.at(0).starts_with("avx512_")) {
      return true;
    }
    return word == name_of(target) || word == name_of(target.precision) ||
           (name_of(target) == name_of(target.backend) &&
            std::ranges::count(target.architectures, word) > 0);
  });
}

std::vector<Record> parse_records(std::string_view text) {
  Scanner scanner(text);
  try {
    scanner.skip_blank_lines();
    if (!scanner.accept("frit") || !scanner.accept("-") || !scanner.accept("records")) {
      fail("records start with the line '{}'", records_heading());
    }
    const int64_t version = scanner.integer();
    if (version < 1 || version > records_version) {
      fail("these records are of version {}, and this Frit reads 1 to {}", version,
           records_version);
    }
    scanner.end_line();
    std::vector<Record> records;
    while (!scanner.at_end()) {
      records.push_back(parse_record(scanner, version));
    }
    return records;
  } catch (const Error &error) {
    fail("line {}: {}", scanner.line(), error.what());
  }
}

std::vector<Record> read_records(const std::filesystem::path &file) {
  if (file.empty()) {
    return {};
  }
  const std::string text = read_file(file);
  try {
    return parse_records(text);
  } catch (const Error &error) {
    fail("{}: {}", file.string(), error.what());
  }
}

std::map<std::string, Settings> settings_by_name(const std::vector<Record> &records,
                                                 Record::Subject subject, const Target &target) {
  std::map<std::string, Settings> settings;
  for (const Record &record : records) {
    if (record.subject == subject && record.holds_for(target)) {
      settings[record.name] = record.settings;
    }
  }
  return settings;
}

std::string text_of(const Settings &settings) {
  std::string text;
  for (const auto &[name, value] : settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

std::string text_of(const Record &record) {
  constexpr std::array subjects = {"kernel ", "layer ", "boundary "};
  std::string text = subjects.at(static_cast<size_t>(record.subject));
  text += spell_name(record.name);
  for (const std::string &condition : record.conditions) {
    text += " " + condition;
  }
  return record.settings.empty() ? text : text + " " + text_of(record.settings);
}

std::string records_heading() {
  return fmt::format("frit-records {}", records_version);
}

}  // namespace frit
