#include "driver/kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "driver/digest.h"
#include "driver/progress.h"
#include "ir/error.h"
#include "ir/text.h"
#include "planner/directives.h"
#include "system/parallel.h"

namespace frit {
namespace {

constexpr size_t max_ops_in_symbol = 4;
constexpr size_t digits_in_symbol = 12;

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

// A user's code can fail a kernel, and the user knows it by its layers.
std::string title_of(const Plan &plan, size_t kernel) {
  const std::string schedule = schedule_named_in(plan.kernels[kernel]);
  for (const Launch &launch : call_launches(plan)) {
    if (launch.kernel == kernel && !launch.layers.empty()) {
      return fmt::format("the group of '{}'{}", fmt::join(launch.layers, "', '"),
                         schedule.empty() ? "" : " under the schedule '" + schedule + "'");
    }
  }
  return symbol_of(plan.kernels[kernel]);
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
                           const KernelBuilder &builder) {
  BuiltKernels result;
  std::vector<KernelBuilder::Job> jobs;
  std::vector<size_t> missing;
  std::map<std::string, int> uses;
  for (size_t index = 0; index < plan.kernels.size(); ++index) {
    std::string symbol = symbol_of(plan.kernels[index]);
    // Equal kernels that have different settings are linked into one library.
    if (const int use = ++uses[symbol]; use > 1) {
      symbol += fmt::format("_{}", use);
    }
    jobs.push_back(builder.job_for(plan.kernels[index], symbol, settings[index]));
    result.compiled.push_back(builder.result_of(jobs.back()));
    if (!builder.cache().has(jobs.back().key)) {
      missing.push_back(index);
    }
  }

  ProgressBar progress("Building kernels", missing.size());
  run_in_parallel(missing.size(), [&](size_t position) {
    const KernelBuilder::Job &job = jobs[missing[position]];
    try {
      builder.build(job);
    } catch (const Error &error) {
      fail("cannot build {} (--dump writes it out): {}",
           job.plugins.empty() ? job.symbol : title_of(plan, missing[position]), error.what());
    }
    progress.advance();
  });
  result.built = missing.size();
  return result;
}

}  // namespace frit
