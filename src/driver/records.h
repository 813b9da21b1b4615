#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

// Records set the parameters that schedules declare. docs/tuning.md describes their text form.
//
//   frit-records 2
//   kernel frit_kernel_matmul_add_5f0c2a9b31d4 sm_90a bf16 rows=128 stages=4
//   layer "encoder.0.up" cpu rows=4
//   boundary frit_boundary_tanh_5f0c2a9b31d4 avx2 f32 fused=0

namespace frit {

// The newest, which added boundaries. Every earlier one is read too.
constexpr int records_version = 2;

// Values of a schedule's parameters, by name.
using Settings = std::map<std::string, int>;

struct Record {
  enum class Subject : uint8_t { kernel, layer, boundary };

  Subject subject = Subject::kernel;
  std::string name;  // the kernel's symbol, or the name of the layer or the boundary
  // Targets, architectures and precisions, all of which must be those of the compile.
  std::vector<std::string> conditions;
  Settings settings;

  bool holds_for(const Target &target) const;
};

// Throws an Error that gives the line.
std::vector<Record> parse_records(std::string_view text);
// An empty path has none.
std::vector<Record> read_records(const std::filesystem::path &file);

// The settings of the last record that holds for each kernel or boundary, by its name.
std::map<std::string, Settings> settings_by_name(const std::vector<Record> &records,
                                                 Record::Subject subject, const Target &target);

// "rows=4 stages=3"
std::string text_of(const Settings &settings);
// One line, with no end.
std::string text_of(const Record &record);
// The line that a file of records starts with.
std::string records_heading();

}  // namespace frit
