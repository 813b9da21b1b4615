#include "host/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>

#include "runtime/support/failure.h"

namespace frit::host {
namespace {

// dlopen returns an open library of the same path without a look at the file, which may have been
// compiled again since. So each call spells the path its own way, with a count in binary as "./"
// and "/". dlopen still shares a library that is the same file.
std::string fresh_spelling(const std::filesystem::path &file) {
  static std::atomic<uint64_t> calls = 0;
  std::string path = std::filesystem::absolute(file).parent_path().string() + "/";
  for (uint64_t count = ++calls; count != 0; count /= 2) {
    path += count % 2 == 1 ? "./" : "/";
  }
  return path + file.filename().string();
}

// Of such a library dlopen says only that there is no such file.
bool is_for_aarch64(const std::filesystem::path &file) {
  Elf64_Ehdr header = {};
  std::ifstream(file, std::ios::binary).read(reinterpret_cast<char *>(&header), sizeof header);
  return header.e_machine == EM_AARCH64;
}

}  // namespace

Library::Library(const std::filesystem::path &file, const std::string &name)
    : handle_(nullptr, dlclose) {
  open(file, file, name);
}

Library::Library(std::span<const char> code, const std::filesystem::path &file,
                 const std::string &name)
    : handle_(nullptr, dlclose) {
  const int number = memfd_create(file.filename().c_str(), MFD_CLOEXEC);
  const std::unique_ptr<std::FILE, int (*)(std::FILE *)> copy(
      number < 0 ? nullptr : fdopen(number, "w"), std::fclose);
  if (!copy || std::fwrite(code.data(), 1, code.size(), copy.get()) != code.size() ||
      std::fflush(copy.get()) != 0) {
    runtime::refuse(FRIT_OUT_OF_MEMORY, "cannot load ", file.string(), ": ",
                    std::generic_category().message(errno));
  }
  open("/proc/self/fd/" + std::to_string(number), file, name);
}

void Library::open(const std::filesystem::path &source, const std::filesystem::path &file,
                   const std::string &name) {
  const std::string path = fresh_spelling(source);
  handle_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_) {
    std::string reason = is_for_aarch64(source) ? "it was compiled for aarch64" : dlerror();
    if (reason.starts_with(path + ": ")) {
      reason.erase(0, path.size() + 2);
    }
    runtime::refuse(FRIT_INVALID_ARGUMENT, "cannot load ", file.string(), ": ", reason);
  }
  get_api_ = reinterpret_cast<decltype(get_api_)>(dlsym(handle_.get(), (name + "_api").c_str()));
  api_ = get_api_ == nullptr ? nullptr : get_api_(FRIT_API_VERSION);
  if (api_ == nullptr || api_->size <= offsetof(frit_api, load_tensors)) {
    runtime::refuse(FRIT_INVALID_ARGUMENT, file.string(), " has no function ", name,
                    "_api of version ", FRIT_API_VERSION, "; compile the model again");
  }
}

}  // namespace frit::host
