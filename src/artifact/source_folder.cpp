#include "artifact/source_folder.h"

#include <fmt/format.h>

#include "artifact/folder.h"
#include "artifact/image.h"
#include "system/files.h"
#include "system/toolchain.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

void copy_source(const fs::path &from, const fs::path &to) {
  if (!fs::is_directory(from)) {
    write_file(to, read_file(from));
    return;
  }
  make_folder(to);
  for (const fs::directory_entry &entry : fs::directory_iterator(from)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("cuda") && name != "CMakeLists.txt") {
      copy_source(entry.path(), to / name);
    }
  }
}

std::string makefile_text(const Contents &contents) {
  return fmt::format(
      R"(# Builds the model with GCC, or with Clang by `make CC=clang CXX=clang++`.
# For another processor, set PROCESSOR to its flags.
PROCESSOR = {processor}
KERNEL_FLAGS = {flags}

sources = $(wildcard *.c kernels/*.cpp runtime/*.cpp runtime/*/*.cpp)
objects = $(addsuffix .o,$(basename $(sources)))

{library}: $(objects)
	$(CXX) -shared -fopenmp -Wl,-soname,$@,--no-undefined -o $@ $^ -ldl

%.o: %.c
	$(CC) -fPIC -c $< -o $@

kernels/%.o: kernels/%.cpp kernels/prelude.h
	$(CXX) $(KERNEL_FLAGS) $(PROCESSOR) -fvisibility=hidden -c $< -o $@

runtime/%.o: runtime/%.cpp
	$(CXX) -std=c++20 -O2 -DNDEBUG -fPIC -fopenmp -fvisibility=hidden -I. -c $< -o $@
)",
      fmt::arg("processor", fmt::join(processor_flags(contents.target), " ")),
      fmt::arg("flags", fmt::join(printed_kernel_flags(), " ")),
      fmt::arg("library", ArtifactFiles(contents.name).shared_library));
}

}  // namespace

void write_source_folder(const Contents &contents, const WrittenPlan &plan,
                         const fs::path &folder) {
  copy_source(installed_file("share/frit/source"), folder);
  make_folder(folder / "frit");
  copy_source(installed_file("include/frit/runtime.h"), folder / "frit" / "runtime.h");
  make_folder(folder / "kernels");
  for (const CompiledKernel &kernel : contents.variants.front().kernels) {
    copy_source(kernel.folder / "kernel.cpp", folder / "kernels" / (kernel.symbol + ".cpp"));
    copy_source(kernel.folder / "prelude.h", folder / "kernels" / "prelude.h");
  }
  write_image(contents, plan, folder);
  write_file(folder / "Makefile", makefile_text(contents));
}

}  // namespace frit
