#include "driver/kernel_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "driver/architecture.h"
#include "driver/digest.h"
#include "ir/text.h"
#include "schedules/cuda/gemm/cublas_gemm.h"
#include "system/files.h"
#include "system/process.h"
#include "system/toolchain.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// All that decides a kernel's code, but for the kernel itself and its settings.
std::string toolchain_of(const fs::path &worker, const Target &target) {
  const std::string backend(name_of(target));
  const std::vector<std::string> version = cpp_command(target, {"--version"});
  const std::string cpp_compiler =
      target.as_cpp ? fmt::format("{}\n{}", fmt::join(version, " "), run_program(version)) : "";
  return fmt::format("{} {} {} {}\n{}\n{}", digest_of(read_file(worker)), backend,
                     architectures_text(target), name_of(target.precision),
                     run_program({worker, "--identify", "--target", backend}), cpp_compiler);
}

// As with any parameter, a value that it does not take leaves the default.
LibraryUse use_of(int value) {
  const bool is_taken = std::ranges::count(library_values, value) > 0;
  return static_cast<LibraryUse>(is_taken ? value : library_values.front());
}

}  // namespace

KernelBuilder::KernelBuilder(Target target, Plugins plugins, const KernelCache &cache,
                             bool uses_vendor_libraries, unsigned patience)
    : target_(std::move(target)),
      plugins_(std::move(plugins)),
      cache_(cache),
      uses_vendor_libraries_(uses_vendor_libraries && target_.backend == Backend::cuda),
      patience_(patience),
      toolchain_(toolchain_of(installed_file("bin/frit-worker"), target_)),
      plugins_digest_(digest_of_plugins(plugins_)) {}

KernelBuilder::Job KernelBuilder::job_for(const Graph &kernel, const std::string &symbol,
                                          const Settings &settings) const {
  const bool is_users = needs_plugins(kernel);
  Job job{symbol, text_of(kernel), settings, is_users ? plugins_ : Plugins()};
  if (uses_vendor_libraries_ && as_cublas_gemm(kernel, LibraryUse::always)) {
    // The kernel's own code is the same either way, as it serves the calls that the library cannot.
    const auto setting = job.settings.extract(library_parameter);
    job.library = {.is_open = true,
                   .gemm = as_cublas_gemm(kernel, use_of(setting ? setting.mapped() : -1))};
  }
  job.key = digest_of(job.text + symbol + text_of(job.settings) + toolchain_ +
                      (is_users ? plugins_digest_ : ""));
  return job;
}

CompiledKernel KernelBuilder::result_of(const Job &job) const {
  return {job.symbol, cache_.folder_of(job.key), job.library};
}

CompiledKernel KernelBuilder::build(const Job &job) const {
  if (!cache_.has(job.key)) {
    cache_.add(job.key, [&](const fs::path &folder) { run(job, folder); });
  }
  return result_of(job);
}

void KernelBuilder::run(const Job &job, const fs::path &folder) const {
  write_file(folder / "kernel.frit", job.text);
  std::vector<std::string> command = {folder / "kernel.frit",
                                      fmt::format("--target={}", name_of(target_)),
                                      fmt::format("--arch={}", architectures_text(target_)),
                                      fmt::format("--precision={}", name_of(target_.precision)),
                                      fmt::format("--symbol={}", job.symbol),
                                      fmt::format("--patience={}", patience_),
                                      "-o",
                                      folder};
  for (const auto &[name, value] : job.settings) {
    command.push_back(fmt::format("--set={}={}", name, value));
  }
  run_worker(job.plugins, command);
  if (target_.as_cpp) {
    run_program(cpp_command(target_, {"-c", "kernel.cpp"}), folder);
  }
}

}  // namespace frit
