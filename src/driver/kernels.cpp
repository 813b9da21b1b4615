#include "driver/kernels.h"

#include <fmt/format.h>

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
#include "planner/directives.h"
#include "system/files.h"
#include "system/process.h"
#include "system/toolchain.h"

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
  Plugins plugins;
  std::string title;  // for its errors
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
  const std::vector<std::string> version = cpp_command(target, {"--version"});
  const std::string cpp_compiler =
      target.as_cpp ? fmt::format("{}\n{}", fmt::join(version, " "), run_program(version)) : "";
  return fmt::format("{} {} {} {}\n{}\n{}", digest_of(read_file(worker)), backend,
                     architectures_text(target), name_of(target.precision),
                     run_program({worker, "--identify", "--target", backend}), cpp_compiler);
}

// A user's code can fail a kernel, and the user knows it by its layers.
std::string title_of(const Plan &plan, size_t kernel) {
  const std::string schedule = schedule_named_in(plan.kernels[kernel]);
  for (const EntryPlan &entry : plan.entries) {
    for (const Launch &launch : entry.sequence.launches) {
      if (launch.kernel == kernel && !launch.layers.empty()) {
        return fmt::format("the group of '{}'{}", fmt::join(launch.layers, "', '"),
                           schedule.empty() ? "" : " under the schedule '" + schedule + "'");
      }
    }
  }
  return symbol_of(plan.kernels[kernel]);
}

void build(const Job &job, const Target &target, const fs::path &folder) {
  write_file(folder / "kernel.frit", job.text);
  std::vector<std::string> command = {folder / "kernel.frit",
                                      "--target",
                                      std::string(name_of(target)),
                                      "--arch",
                                      architectures_text(target),
                                      "--precision",
                                      std::string(name_of(target.precision)),
                                      "--symbol",
                                      job.symbol,
                                      "-o",
                                      folder};
  for (const auto &[name, value] : job.settings) {
    command.push_back(fmt::format("--set={}={}", name, value));
  }
  try {
    run_worker(job.plugins, command);
    if (target.as_cpp) {
      run_program(cpp_command(target, {"-c", "kernel.cpp"}), folder);
    }
  } catch (const Error &error) {
    fail("cannot build {} (--dump writes it out): {}", job.title, error.what());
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

BuiltKernels build_kernels(const Plan &plan, const std::vector<Settings> &settings,
                           const Target &target, const Plugins &plugins, const KernelCache &cache) {
  const std::vector<Graph> &kernels = plan.kernels;
  const fs::path worker = installed_file("bin/frit-worker");
  const std::string toolchain = toolchain_of(worker, target);
  const std::string plugins_digest = digest_of_plugins(plugins);
  BuiltKernels result;
  std::vector<Job> missing;
  std::map<std::string, int> uses;
  for (size_t index = 0; index < kernels.size(); ++index) {
    Job job{symbol_of(kernels[index]), text_of(kernels[index]), settings[index]};
    // Equal kernels that have different settings are linked into one library.
    if (const int use = ++uses[job.symbol]; use > 1) {
      job.symbol += fmt::format("_{}", use);
    }
    const bool is_users = needs_plugins(kernels[index]);
    job.plugins = is_users ? plugins : Plugins();
    job.title = is_users ? title_of(plan, index) : job.symbol;
    job.key = digest_of(job.text + job.symbol + text_of(job.settings) + toolchain +
                        (is_users ? plugins_digest : ""));
    result.compiled.push_back({job.symbol, cache.folder_of(job.key)});
    if (!cache.has(job.key)) {
      missing.push_back(std::move(job));
    }
  }

  ProgressBar progress(missing.size());
  run_in_parallel(missing, [&](const Job &job) {
    cache.add(job.key, [&](const fs::path &folder) { build(job, target, folder); });
    progress.advance();
  });
  result.built = missing.size();
  return result;
}

}  // namespace frit
