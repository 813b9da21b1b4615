#include "driver/exported_program.h"

#include <sys/auxv.h>

#include <vector>

#include "ir/error.h"
#include "system/files.h"
#include "system/process.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// In a virtual environment this program may be a link, so the path that it was started by counts.
std::string find_python() {
  const fs::path started = reinterpret_cast<const char *>(getauxval(AT_EXECFN));
  const fs::path beside = fs::absolute(started).replace_filename("python3");
  return fs::exists(beside) ? beside.string() : "python3";
}

}  // namespace

void translate_exported_program(const fs::path &file, const std::map<std::string, Range> &dims,
                                bool with_weights, const fs::path &script) {
  const fs::path refusal = fs::path(script).replace_extension(".txt");
  // -P keeps the current folder from standing in for the package.
  std::vector<std::string> command = {find_python(), "-P",   "-m",    "frit._torch",
                                      file,          script, refusal, with_weights ? "1" : "0"};
  for (const auto &[name, range] : dims) {
    command.insert(command.end(), {name, std::to_string(range.min), std::to_string(range.max)});
  }
  try {
    run_program(command);
  } catch (const Error &error) {
    if (fs::exists(refusal)) {
      throw Error(read_file(refusal));
    }
    fail(
        "reading {} takes a python3 with the packages frit and torch, beside this program or on "
        "PATH: {}",
        file.string(), error.what());
  }
}

}  // namespace frit
