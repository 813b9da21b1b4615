#include "artifact/libraries.h"

#include <map>
#include <sstream>

#include "artifact/folder.h"
#include "artifact/image.h"
#include "artifact/labels.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/process.h"
#include "system/toolchain.h"

// The tools run in the workspace on relative names, so no path ends up in their output or needs
// quoting.

namespace frit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Told no format, nm and ar first load every compiler's plugin, which takes ten times their work.
constexpr const char *plain_format = "--target=elf64-little";

Words operator+(Words left, const Words &right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// For objcopy, lines that put its layers after a kernel's symbol in the name of each of its
// functions.
std::string renames_of(const Variant &variant, const std::string &listing) {
  const std::vector<std::string> labels = kernel_labels(variant.plan);
  std::map<std::string, std::string, std::greater<>> by_symbol;
  for (size_t index = 0; index < labels.size(); ++index) {
    by_symbol[variant.kernels[index].symbol] = labels[index];
  }
  std::map<std::string, std::string> names;
  std::istringstream words(listing);
  for (std::string name; words >> name;) {
    const auto kernel = by_symbol.lower_bound(name);
    if (kernel != by_symbol.end() && name.starts_with(kernel->first) && !kernel->second.empty()) {
      names[name] =
          fmt::format("{}[{}]{}", kernel->first, kernel->second, name.substr(kernel->first.size()));
    }
  }
  std::string lines;
  for (const auto &[name, labelled] : names) {
    lines += fmt::format("{} {}\n", name, labelled);
  }
  return lines;
}

// Variants have kernels of the same names, so each is linked apart, and shows only its table.
std::string link_variant(const Variant &variant, const fs::path &workspace) {
  const std::string table = table_of(variant);
  make_folder(workspace / table);
  Words objects;
  for (const CompiledKernel &kernel : variant.kernels) {
    objects.push_back(fmt::format("{}/{}.o", table, kernel.symbol));
    fs::copy_file(kernel.folder / "kernel.o", workspace / objects.back());
  }
  std::string linked = table + ".o";
  run_program(Words{tool_for(variant.target, "cc"), "-r", "-nostdlib", "-fPIC",
                    "-Wl,--force-group-allocation,-z,noexecstack", "-o", linked, table + ".c"} +
                  objects,
              workspace);
  const std::string listing =
      run_program({tool_for(variant.target, "nm"), plain_format, linked}, workspace);
  write_file(workspace / "renames.txt", renames_of(variant, listing));
  run_program({tool_for(variant.target, "objcopy"), "--keep-global-symbol", table,
               "--redefine-syms=renames.txt", linked},
              workspace);
  return linked;
}

Words runtime_libraries(const Target &target) {
  if (is_foreign(target)) {
    try {
      return {installed_file("lib/libfrit_runtime_aarch64.a")};
    } catch (const Error &) {
      fail(
          "this Frit has no runtime for aarch64; install aarch64-linux-gnu-g++, and build it "
          "again");
    }
  }
  Words paths;
  for (const auto part : {std::string_view("core"), name_of(target.backend), {"support"}}) {
    paths.push_back(installed_file(fmt::format("lib/libfrit_runtime_{}.a", part)));
  }
  return paths;
}

}  // namespace

Words system_libraries(Backend backend) {
  const Words common = {"-lstdc++", "-lm", "-ldl"};
  return backend == Backend::cpu ? common + Words{"-lgomp", "-lpthread"} : common;
}

void link_libraries(const Contents &contents, const WrittenPlan &plan, const fs::path &workspace) {
  const Target &target = contents.target;
  const Words runtime = runtime_libraries(target);
  write_image(contents, plan, workspace);
  Words objects;
  if (target.backend == Backend::cpu) {
    for (const Variant &variant : contents.variants) {
      objects.push_back(link_variant(variant, workspace));
    }
  }

  const ArtifactFiles files(contents.name);
  const std::string api = contents.name + "_api";
  const auto run = [&](Words command) {
    command.front() = tool_for(target, command.front());
    run_program(command, workspace);
  };
  run({"cc", "-c", "-O1", "-fPIC", "image.c", "-o", "image.o"});
  // Dissolving the groups that share inline functions lets those become local too.
  run(Words{"ld", "-r", "--force-group-allocation", "--gc-sections", "-u", api, "-z", "noexecstack",
            "-o", "linked.o", "image.o"} +
      objects + runtime);
  run({"objcopy", "--keep-global-symbol", api, "linked.o"});
  // The kernels keep their names, for profilers.
  const Words strip = {"objcopy", "--strip-unneeded", "--wildcard", "--keep-symbol=frit_kernel_*"};
  run(strip + Words{"linked.o", "artifact.o"});
  run({"ar", plain_format, "rcsD", files.static_library, "artifact.o"});
  run(Words{"cc", "-shared", "-o", files.shared_library, "artifact.o",
            "-Wl,-soname," + files.shared_library, "-Wl,--no-undefined,--as-needed,--gc-sections",
            "-Wl,-z,relro,-z,now"} +
      system_libraries(target.backend));
  run(strip + Words{files.shared_library});
}

}  // namespace frit
