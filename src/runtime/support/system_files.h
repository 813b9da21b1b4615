#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The small files of /proc and /sys.

namespace frit::runtime {

// Empty if it cannot be read.
std::string read_system_file(const char *path);
// The word at `position`, counting from 0, of those that spaces part. It is -1 if it is no number.
int64_t number_at(std::string_view text, int position);

}  // namespace frit::runtime
