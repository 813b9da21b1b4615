// The parser of tuning records.

#include "driver/records.h"

#include "target.h"

void frit::fuzz::check(std::string_view input) {
  const auto records = accepted([&] { return parse_records(input); });
  for (const Record &record : records.value_or(std::vector<Record>())) {
    const std::vector<Record> again = parse_records(records_heading() + "\n" + text_of(record));
    require(again.size() == 1 && text_of(again[0]) == text_of(record),
            "a record changed when it was written and read");
  }
}
