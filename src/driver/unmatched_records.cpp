#include "driver/unmatched_records.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/architecture.h"
#include "driver/boundaries.h"
#include "driver/kernels.h"

namespace frit {

UnmatchedRecords::UnmatchedRecords(const std::vector<Record> &records, const Target &target) {
  for (const Target &one : one_for_each_architecture(target)) {
    for (const Record &record : records) {
      if (record.subject != Record::Subject::layer && record.holds_for(one)) {
        names_.insert(record.name);
      }
    }
  }
  total_ = names_.size();
}

void UnmatchedRecords::meet(const std::vector<Graph> &kernels) {
  for (size_t index = 0; index < kernels.size() && !names_.empty(); ++index) {
    names_.erase(symbol_of(kernels[index]));
  }
}

void UnmatchedRecords::meet(const CloseCall &call) {
  names_.erase(name_of(call));
  meet(call.apart.kernels);
  meet(call.fused.kernels);
}

std::string UnmatchedRecords::warning(const std::filesystem::path &file) const {
  if (names_.empty()) {
    return "";
  }
  const size_t shown = std::min<size_t>(names_.size(), 3);
  return fmt::format(
      "{} has records for this target that match no kernel ({} of {}): {}{}. Unless they are "
      "another model's, the model or Frit has changed since; run `frit tune` again",
      file.string(), names_.size(), total_,
      fmt::join(names_.begin(), std::next(names_.begin(), shown), ", "),
      shown < names_.size() ? " and more" : "");
}

}  // namespace frit
