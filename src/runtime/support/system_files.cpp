#include "runtime/support/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace frit::runtime {

std::string read_system_file(const char *path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return {};
  }
  std::array<char, 4096> page;
  const ssize_t bytes = read(file, page.data(), page.size());
  close(file);
  return {page.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))};
}

int64_t number_at(std::string_view text, int position) {
  for (; position > 0 && !text.empty(); --position) {
    text.remove_prefix(std::min(text.find(' '), text.size() - 1) + 1);
  }
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace frit::runtime
