#include "runtime/own_folder.h"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "runtime/support/byte_source.h"
#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

namespace fs = std::filesystem;

// Kernels are named for their graphs, so the program and the constants tell models apart.
bool holds(const fs::path &library, const frit_image_variant &variant, const Program &program) {
  size_t constant_bytes = program.constant_bytes;
  for (const Weight &constant : program.named_constants) {
    constant_bytes += constant.bytes();
  }
  const ByteSource file(library);
  const std::string code = file.text(0, file.size());
  const auto has = [&](const void *part, size_t bytes) {
    return memmem(code.data(), code.size(), part, bytes) != nullptr;
  };
  return has(variant.program, std::strlen(variant.program)) &&
         has(program.constants, constant_bytes);
}

}  // namespace

void check_own_folder(const char *weights, const frit_image_variant &variant,
                      const Program &program) {
  Dl_info own = {};
  if (weights == nullptr || dladdr(variant.program, &own) == 0) {
    return;
  }
  std::error_code ignored;
  const fs::path given = fs::absolute(weights, ignored);
  const fs::path folder = fs::is_directory(given, ignored) ? given : given.parent_path();
  const fs::path library = folder / join("lib", frit_image_name, ".so");
  // A static library keeps no path, so it takes any artifact of its name for its own.
  const fs::path opened = own.dli_fname;
  const bool is_shared = opened.filename() == library.filename();
  const bool is_own = is_shared ? fs::equivalent(folder, opened.parent_path(), ignored)
                                : fs::exists(library, ignored);
  if (is_own && fs::exists(folder / "plan.json", ignored) &&
      !(fs::exists(library, ignored) && holds(library, variant, program))) {
    refuse(FRIT_INVALID_WEIGHTS, "a compile has put another model in ", folder.string(),
           ", so the weights there are not this library's; ",
           is_shared ? "open it again"
                     : "link it again, or copy them out of that folder if they are meant for it");
  }
}

}  // namespace frit::runtime
