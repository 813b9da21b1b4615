#include "driver/kernels.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "driver/architecture.h"
#include "driver/digest.h"
#include "driver/progress.h"
#include "ir/error.h"
#include "ir/text.h"
#include "system/files.h"
#include "system/process.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_ops_in_symbol = 4;
constexpr size_t digits_in_symbol = 12;

struct Job {
  std::string symbol;
  std::string text;
  Settings settings;
  std::string key;
};

// The anchor comes first, since it says the most.
std::vector<Op> distinct_ops(const Graph &kernel) {
  std::vector<Op> ops;
  for (Value value = 0; value < kernel.size(); ++value) {
    const Op op = kernel[value].op;
    if (class_of(op) > OpClass::view && std::ranges::count(ops, op) == 0) {
      ops.insert(is_anchor(op) ? ops.begin() : ops.end(), op);
    }
  }
  return ops;
}

// All that decides a kernel's code, but for the kernel itself and its settings.
std::string toolchain_of(const fs::path &worker, const Target &target) {
  const std::string backend(name_of(target));
  return fmt::format("{} {} {} {}\n{}\n", digest_of(read_file(worker)), backend,
                     architectures_text(target), name_of(target.precision),
                     run_program({worker, "--identify", "--target", backend}));
}

void run_worker(const fs::path &worker, const Job &job, const Target &target,
                const fs::path &folder) {
  write_file(folder / "kernel.frit", job.text);
  std::vector<std::string> command = {worker,        folder / "kernel.frit",
                                      "--target",    std::string(name_of(target)),
                                      "--arch",      architectures_text(target),
                                      "--precision", std::string(name_of(target.precision)),
                                      "--symbol",    job.symbol,
                                      "-o",          folder};
  for (const auto &[name, value] : job.settings) {
    command.push_back(fmt::format("--set={}={}", name, value));
  }
  try {
    run_program(command);
  } catch (const Error &error) {
    fail("cannot build {} (--dump writes it out): {}", job.symbol, error.what());
  }
}

// After a failure no more jobs start, and the failure of the earliest job is thrown.
void run_in_parallel(const std::vector<Job> &jobs, const std::function<void(const Job &)> &run) {
  std::vector<std::exception_ptr> failures(jobs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < jobs.size(); index = next++) {
      try {
        run(jobs[index]);
      } catch (...) {
        failures[index] = std::current_exception();
        next = jobs.size();
      }
    }
  };
  {
    const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
    std::vector<std::jthread> threads(std::min(cores, jobs.size()));
    std::ranges::generate(threads, [&] { return std::jthread(work); });
  }
  for (const std::exception_ptr &failure : failures) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

}  // namespace

std::string symbol_of(const Graph &kernel) {
  std::vector<Op> ops = distinct_ops(kernel);
  ops.resize(std::min(ops.size(), max_ops_in_symbol));
  std::string symbol = "frit_kernel_";
  for (const Op op : ops) {
    symbol += fmt::format("{}_", name_of(op));
  }
  // The digest is taken twice so that its first digits depend on the text's last bytes too.
  return symbol + digest_of(digest_of(text_of(kernel))).substr(0, digits_in_symbol);
}

BuiltKernels build_kernels(const std::vector<Graph> &kernels, const std::vector<Settings> &settings,
                           const Target &target, const KernelCache &cache) {
  const fs::path worker = installed_file("bin/frit-worker");
  const std::string toolchain = toolchain_of(worker, target);
  BuiltKernels result;
  std::vector<Job> missing;
  std::map<std::string, int> uses;
  for (size_t index = 0; index < kernels.size(); ++index) {
    Job job{symbol_of(kernels[index]), text_of(kernels[index]), settings[index]};
    // Equal kernels that have different settings are linked into one library.
    if (const int use = ++uses[job.symbol]; use > 1) {
      job.symbol += fmt::format("_{}", use);
    }
    job.key = digest_of(job.text + job.symbol + text_of(job.settings) + toolchain);
    result.compiled.push_back({job.symbol, cache.folder_of(job.key)});
    if (!cache.has(job.key)) {
      missing.push_back(std::move(job));
    }
  }

  ProgressBar progress(missing.size());
  run_in_parallel(missing, [&](const Job &job) {
    cache.add(job.key, [&](const fs::path &folder) { run_worker(worker, job, target, folder); });
    progress.advance();
  });
  result.built = missing.size();
  return result;
}

}  // namespace frit
