#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "driver/records.h"
#include "planner/close_calls.h"

namespace frit {

// The kernels and boundaries that records name for this target, and a compile has yet to meet. The
// records of other targets are no concern of its.
class UnmatchedRecords {
 public:
  UnmatchedRecords(const std::vector<Record> &records, const Target &target);

  void meet(const std::vector<Graph> &kernels);
  // With the kernels of both its ways, since the tuner may have recorded either's.
  void meet(const CloseCall &call);
  // It is empty if all were met.
  std::string warning(const std::filesystem::path &file) const;

 private:
  std::set<std::string> names_;
  size_t total_ = 0;
};

}  // namespace frit
