#include "codegen/cuda/nvrtc.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "ir/error.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// The empty folder stands for the loader's own search.
std::vector<fs::path> folders_to_search() {
  std::vector<fs::path> folders;
  const auto add_wheels = [&](const fs::path &packages) {
    folders.push_back(packages / "nvidia/cu13/lib");
    folders.push_back(packages / "nvidia/cuda_nvrtc/lib");
  };
  // In the wheel this program is frit/bin/frit-worker, and its extra's NVRTC comes first.
  add_wheels(fs::read_symlink("/proc/self/exe").parent_path().parent_path().parent_path());
  folders.emplace_back("");
  if (const char *toolkit = std::getenv("CUDA_HOME")) {
    folders.push_back(fs::path(toolkit) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  add_wheels(FRIT_SITE_PACKAGES);
  return folders;
}

}  // namespace

Nvrtc::Nvrtc() {
  for (const fs::path &folder : folders_to_search()) {
    for (const char *name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      library_ = dlopen((folder / name).c_str(), RTLD_NOW);
      if (library_ == nullptr) {
        continue;
      }
      int major = 0;
      int minor = 0;
      call("nvrtcVersion", &major, &minor);
      version_ = fmt::format("{}.{}", major, minor);
      // NVRTC opens its companion by name alone, which fails outside the loader's own folders.
      dlopen((folder / ("libnvrtc-builtins.so." + version_)).c_str(), RTLD_NOW);
      return;
    }
  }
  fail(
      "compiling for CUDA needs NVRTC (libnvrtc.so.13 or .12). Install the CUDA Toolkit, or the "
      "Python package nvidia-cuda-nvrtc");
}

template <typename... Arguments>
int Nvrtc::call(const std::string &function, Arguments... arguments) const {
  void *address = dlsym(library_, function.c_str());
  if (address == nullptr) {
    fail("NVRTC has no function {}", function);
  }
  return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
}

std::string Nvrtc::identity() const {
  // The version leaves out the patch release, which the file's size tells apart.
  Dl_info library{};
  dladdr(dlsym(library_, "nvrtcVersion"), &library);
  return fmt::format("NVRTC {} of {} bytes", version_, fs::file_size(library.dli_fname));
}

std::string Nvrtc::fetch(void *program, const std::string &what) const {
  size_t size = 0;
  call("nvrtcGet" + what + "Size", program, &size);
  std::string contents(size, '\0');
  call("nvrtcGet" + what, program, contents.data());
  if (what != "CUBIN" && contents.ends_with('\0')) {
    contents.pop_back();
  }
  return contents;
}

Nvrtc::Code Nvrtc::compile(const std::string &source, const std::string &architecture) const {
  void *program = nullptr;
  if (call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0) {
    fail("NVRTC cannot start a program");
  }
  const std::string target = "--gpu-architecture=" + architecture;
  const std::array options = {target.c_str(), "--std=c++17", "--device-as-default-execution-space"};
  const int status =
      call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  const std::string log = fetch(program, "ProgramLog");
  Code code = status == 0 ? Code{fetch(program, "PTX"), fetch(program, "CUBIN")} : Code();
  call("nvrtcDestroyProgram", &program);
  if (status != 0) {
    fail("NVRTC cannot compile the kernel for {}:\n{}", architecture, log);
  }
  return code;
}

}  // namespace frit
