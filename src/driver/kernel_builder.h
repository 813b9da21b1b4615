#pragma once

#include <string>

#include "artifact/contents.h"
#include "driver/kernel_cache.h"
#include "driver/plugins.h"
#include "driver/records.h"

namespace frit {

// Compiles kernels for one architecture into the cache, each in a worker process. Any number of
// threads may share one.
class KernelBuilder {
 public:
  struct Job {
    std::string symbol;
    std::string text;
    Settings settings;
    Plugins plugins;  // or none, if the kernel has none of the user's code
    std::string key;
    LibraryChoice library;
  };

  // A worker that takes longer than `patience` seconds fails, unless that is 0.
  KernelBuilder(Target target, Plugins plugins, const KernelCache &cache,
                bool uses_vendor_libraries, unsigned patience = 0);

  const KernelCache &cache() const { return cache_; }

  Job job_for(const Graph &kernel, const std::string &symbol, const Settings &settings) const;
  // Where the kernel is, or will be once it is built.
  CompiledKernel result_of(const Job &job) const;
  // Takes the kernel from the cache if it is there.
  CompiledKernel build(const Job &job) const;

 private:
  void run(const Job &job, const std::filesystem::path &folder) const;

  Target target_;
  Plugins plugins_;
  const KernelCache &cache_;
  bool uses_vendor_libraries_;
  unsigned patience_;
  std::string toolchain_;
  std::string plugins_digest_;
};

}  // namespace frit
