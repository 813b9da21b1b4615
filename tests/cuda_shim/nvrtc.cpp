// A stand-in for libnvrtc.so.13. It compiles a kernel as host C++ under AddressSanitizer, and its
// "cubin" is the shared object, which only the stand-in driver can load.

#include "nvrtc.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "translate.h"

namespace shim {

struct Program {
  std::string source;
  std::string log;
  std::string image;
};

namespace {

namespace fs = std::filesystem;

constexpr int compilation_failed = 6;
constexpr std::string_view ptx = "// Compiled for the host by the CUDA shim: there is no PTX.\n";

// As in 900 for --gpu-architecture=sm_90a.
std::string architecture_in(std::span<const char *const> options) {
  for (const char *option : options) {
    if (const char *name = std::strstr(option, "=sm_")) {
      return std::to_string(std::atoi(name + 4) * 10);
    }
  }
  return "800";
}

std::string read_file(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool run(std::vector<std::string> command, const fs::path &log) {
  std::vector<char *> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string &argument : command) {
    arguments.push_back(argument.data());
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool compile(Program &program, const std::string &architecture, const fs::path &folder) {
  std::ofstream(folder / "kernel.cpp") << "#line 1 \"kernel.cu\"\n" << translate(program.source);
  // A misaligned access is a fault on a GPU, so it is one here. The sanitizer's library and libm
  // come from the process that loads the kernel.
  const bool compiled = run({SHIM_COMPILER,
                             "-std=c++20",
                             "-O0",
                             "-g1",
                             "-w",
                             "-pipe",
                             "-fPIC",
                             "-shared",
                             "-nostdlib",
                             "-Wl,-Bsymbolic",
                             "-fsanitize=address,alignment",
                             "-fno-sanitize-recover=alignment",
                             "-ffp-contract=off",
                             "-fwrapv",
                             "-fno-strict-aliasing",
                             "-fno-exceptions",
                             "-fno-gnu-unique",
                             "-D__CUDA_ARCH__=" + architecture,
                             "-ffile-prefix-map=" + folder.string() + "=.",
                             "-include",
                             SHIM_PRELUDE,
                             folder / "kernel.cpp",
                             "-lgcc",
                             "-o",
                             folder / "kernel.so"},
                            folder / "log");
  program.log = read_file(folder / "log");
  program.image = read_file(folder / "kernel.so");
  return compiled;
}

int size_with_end(std::string_view text, size_t *bytes) {
  *bytes = text.size() + 1;
  return 0;
}

int copy_with_end(std::string_view text, char *to) {
  to[text.copy(to, text.size())] = '\0';
  return 0;
}

}  // namespace

int nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcCreateProgram(Program **program, const char *source, const char * /*name*/,
                       int /*header_count*/, const char *const * /*headers*/,
                       const char *const * /*header_names*/) {
  *program = new Program{.source = source};
  return 0;
}

int nvrtcDestroyProgram(Program **program) {
  delete *program;
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(Program *program, int option_count, const char *const *options) {
  std::string folder = fs::temp_directory_path() / "frit-shim-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    program->log = "the CUDA shim cannot make " + folder;
    return compilation_failed;
  }
  const bool compiled =
      compile(*program, architecture_in({options, options + option_count}), folder);
  fs::remove_all(folder);
  return compiled ? 0 : compilation_failed;
}

int nvrtcGetProgramLogSize(const Program *program, size_t *bytes) {
  return size_with_end(program->log, bytes);
}

int nvrtcGetProgramLog(const Program *program, char *log) {
  return copy_with_end(program->log, log);
}

int nvrtcGetCUBINSize(const Program *program, size_t *bytes) {
  *bytes = program->image.size();
  return 0;
}

int nvrtcGetCUBIN(const Program *program, char *cubin) {
  program->image.copy(cubin, program->image.size());
  return 0;
}

int nvrtcGetPTXSize(const Program * /*program*/, size_t *bytes) {
  return size_with_end(ptx, bytes);
}

int nvrtcGetPTX(const Program * /*program*/, char *text) {
  return copy_with_end(ptx, text);
}

}  // namespace shim
