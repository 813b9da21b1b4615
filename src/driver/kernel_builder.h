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
  };

  // A worker that takes longer than `patience` seconds fails, unless that is 0.
  KernelBuilder(Target target, Plugins plugins, const KernelCache &cache, unsigned patience = 0);

  const KernelCache &cache() const { return cache_; }

  Job job_for(const Graph &kernel, const std::string &symbol, const Settings &settings) const;
  // Takes the kernel from the cache if it is there.
  CompiledKernel build(const Job &job) const;

 private:
  void run(const Job &job, const std::filesystem::path &folder) const;

  Target target_;
  Plugins plugins_;
  const KernelCache &cache_;
  unsigned patience_;
  std::string toolchain_;
  std::string plugins_digest_;
};

}  // namespace frit
