// NVTX has no library to call. A profiler names a library of its own in the environment, and that
// fills in the tables of functions that its caller offers. Frit builds with no header of NVIDIA's,
// so this declares the few parts of version 3 that it needs.

#include "runtime/cuda/profiler.h"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace frit::runtime::cuda {
namespace {

using Function = void (*)();

constexpr int core_module = 1;
// How many functions each module has, counting its unused first.
constexpr std::array<unsigned, 7> module_sizes = {0, 16, 9, 15, 7, 16, 7};
constexpr size_t push_range = 9;
constexpr size_t pop_range = 11;

struct Module {
  std::array<Function, 16> functions = {};
  std::array<Function *, 17> table = {};  // ends with a null
};

std::array<Module, module_sizes.size()> modules;

int get_functions(int module, Function ***table, unsigned *size) {
  if (module < core_module || module >= std::ssize(modules)) {
    return 0;
  }
  for (size_t index = 1; index < module_sizes[module]; ++index) {
    modules[module].table[index] = &modules[module].functions[index];
  }
  if (table != nullptr) {
    *table = modules[module].table.data();
  }
  if (size != nullptr) {
    *size = module_sizes[module];
  }
  return 1;
}

struct Callbacks {
  static constexpr uint32_t id = 1;
  size_t size = sizeof(Callbacks);
  decltype(&get_functions) get = get_functions;
};

struct Version {
  static constexpr uint32_t id = 3;
  size_t size = sizeof(Version);
  uint32_t version = 3;
  uint32_t reserved = 0;
  void (*note_profilers_version)(uint32_t) = [](uint32_t) {};
};

const void *get_export_table(uint32_t id) {
  static const Callbacks callbacks;
  static const Version version;
  if (id == Callbacks::id) {
    return &callbacks;
  }
  return id == Version::id ? &version : nullptr;
}

bool attach_profiler() {
  const char *path = secure_getenv("NVTX_INJECTION64_PATH");
  void *library = path == nullptr ? nullptr : dlopen(path, RTLD_LAZY);
  if (library == nullptr) {
    return false;
  }
  // The profiler keeps pointers to the tables, so they must outlast an unloading of the artifact.
  if (Dl_info artifact = {}; dladdr(&modules, &artifact) != 0) {
    dlopen(artifact.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
  const auto initialize = reinterpret_cast<int (*)(decltype(&get_export_table))>(
      dlsym(library, "InitializeInjectionNvtx2"));
  const auto &core = modules[core_module].functions;
  return initialize != nullptr && initialize(get_export_table) != 0 &&
         core[push_range] != nullptr && core[pop_range] != nullptr;
}

}  // namespace

bool is_profiled() {
  static const bool is_attached = attach_profiler();
  return is_attached;
}

ProfiledRange::ProfiledRange(const std::string &label) {
  if (is_profiled()) {
    reinterpret_cast<int (*)(const char *)>(modules[core_module].functions[push_range])(
        label.c_str());
  }
}

ProfiledRange::~ProfiledRange() {
  if (is_profiled()) {
    reinterpret_cast<int (*)()>(modules[core_module].functions[pop_range])();
  }
}

}  // namespace frit::runtime::cuda
