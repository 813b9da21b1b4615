#include "artifact/libraries.h"

#include "artifact/folder.h"
#include "ir/error.h"
#include "system/files.h"
#include "system/process.h"

// The tools run in the workspace on relative names, so no path ends up in their output or needs
// quoting.

namespace frit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words operator+(Words left, const Words &right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// C that defines `symbol` as a file's bytes and a terminator.
std::string embed(const std::string &symbol, const std::string &file) {
  return fmt::format(R"(__asm__(".pushsection .rodata\n.balign 64\n.globl {0}\n.hidden {0}\n"
        "{0}:\n.incbin \"{1}\"\n.byte 0\n.popsection");
extern const char {0}[];
)",
                     symbol, file);
}

struct KernelCode {
  std::string declarations;
  std::string table;
  Words objects;
};

KernelCode gather_objects(const Contents &contents, const fs::path &workspace) {
  KernelCode code;
  for (const CompiledKernel &kernel : contents.kernels) {
    code.objects.push_back(kernel.symbol + ".o");
    fs::copy_file(kernel.folder / "kernel.o", workspace / code.objects.back());
    code.declarations += fmt::format("int {}_argv(void **);\n", kernel.symbol);
    code.table += fmt::format("  (void *){}_argv,\n", kernel.symbol);
  }
  return code;
}

KernelCode gather_cubins(const Contents &contents, const fs::path &workspace) {
  KernelCode code;
  for (const std::string &architecture : contents.target.architectures) {
    for (const CompiledKernel &kernel : contents.kernels) {
      const std::string symbol = fmt::format("{}_{}", kernel.symbol, architecture);
      fs::copy_file(kernel.folder / fmt::format("kernel.{}.cubin", architecture),
                    workspace / symbol);
      code.declarations += embed(symbol, symbol);
      code.table += fmt::format("  (void *){},\n", symbol);
    }
  }
  return code;
}

// Defines what `runtime/image.h` declares.
std::string image_source(const std::string &name, const KernelCode &code) {
  return embed("frit_image_plan", "image.json") + embed("frit_image_constants", "constants.bin") +
         code.declarations +
         fmt::format(R"(void *const frit_image_kernels[] = {{
{}  0}};
const void *frit_runtime_table(unsigned version);
const void *{}_api(unsigned version) {{ return frit_runtime_table(version); }}
)",
                     code.table, name);
}

Words runtime_libraries(Backend backend) {
  Words paths;
  for (const std::string_view part : {std::string_view("core"), name_of(backend), {"support"}}) {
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
  const Backend backend = contents.target.backend;
  const KernelCode code = backend == Backend::cpu ? gather_objects(contents, workspace)
                                                  : gather_cubins(contents, workspace);
  write_file(workspace / "image.json", plan.embedded);
  write_file(workspace / "constants.bin", plan.constants);
  write_file(workspace / "image.c", image_source(contents.name, code));

  const ArtifactFiles files(contents.name);
  const std::string api = contents.name + "_api";
  const auto run = [&](const Words &command) { run_program(command, workspace); };
  run({"cc", "-c", "-O1", "-fPIC", "image.c", "-o", "image.o"});
  // Dissolving the groups that share inline functions lets those become local too.
  run(Words{"ld", "-r", "--force-group-allocation", "--gc-sections", "-u", api, "-z", "noexecstack",
            "-o", "linked.o", "image.o"} +
      code.objects + runtime_libraries(backend));
  run({"objcopy", "--keep-global-symbol", api, "linked.o"});
  // The kernels keep their names, for profilers.
  const Words strip = {"objcopy", "--strip-unneeded", "--wildcard", "--keep-symbol=frit_kernel_*"};
  run(strip + Words{"linked.o", "artifact.o"});
  run({"ar", "rcsD", files.static_library, "artifact.o"});
  run(Words{"cc", "-shared", "-o", files.shared_library, "artifact.o",
            "-Wl,-soname," + files.shared_library, "-Wl,--no-undefined,--as-needed,--gc-sections",
            "-Wl,-z,relro,-z,now"} +
      system_libraries(backend));
  run(strip + Words{files.shared_library});
}

}  // namespace frit
