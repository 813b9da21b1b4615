#include "driver/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <utility>

#include "driver/architecture.h"
#include "driver/kernels.h"
#include "ir/error.h"
#include "ir/quote.h"
#include "schedules/cuda/gemm/cublas_gemm.h"
#include "system/files.h"

namespace frit {
namespace {

auto layer_records(const std::vector<Record> &records, const Target &target) {
  return records | std::views::filter([&target](const Record &record) {
           return record.subject == Record::Subject::layer && record.holds_for(target);
         });
}

bool runs_layer(const Launch &launch, const Record &record) {
  return std::ranges::count(launch.layers, record.name) > 0;
}

bool takes(const Candidates &candidates, const std::string &name, int value) {
  return candidates.contains(name) && std::ranges::count(candidates.at(name), value) > 0;
}

std::string describe(const CompiledKernel &kernel) {
  std::string text;
  for (const auto &[name, values] : candidates_of(kernel)) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, fmt::join(values, "|"));
  }
  return fmt::format("{} takes {}", kernel.symbol, text.empty() ? "no parameters" : text);
}

std::vector<CompiledKernel> kernels_of(const Record &record, const Plan &plan,
                                       const std::vector<CompiledKernel> &kernels) {
  std::vector<CompiledKernel> found;
  for (const Launch &launch : call_launches(plan)) {
    if (runs_layer(launch, record)) {
      found.push_back(kernels[launch.kernel]);
    }
  }
  return found;
}

}  // namespace

Candidates candidates_of(const CompiledKernel &kernel) {
  Candidates candidates;
  std::istringstream lines(read_file(kernel.folder / "parameters.txt"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    words >> name;
    for (int value = 0; words >> value;) {
      candidates[name].push_back(value);
    }
  }
  if (kernel.library.is_open) {
    candidates[library_parameter] = {library_values.begin(), library_values.end()};
  }
  return candidates;
}

std::vector<Settings> apply_records(const std::vector<Record> &records, const Target &target,
                                    Plan &plan) {
  auto by_symbol = settings_by_name(records, Record::Subject::kernel, target);
  const std::vector<Graph> kernels = std::exchange(plan.kernels, {});
  std::vector<std::string> symbols(kernels.size());
  std::ranges::transform(kernels, symbols.begin(), symbol_of);

  std::vector<Settings> settings;
  std::map<std::pair<size_t, Settings>, size_t> positions;
  const auto place = [&](Launch &launch, const Settings &wanted) {
    const auto [position, is_new] = positions.try_emplace({launch.kernel, wanted}, settings.size());
    if (is_new) {
      plan.kernels.push_back(kernels[launch.kernel]);
      settings.push_back(wanted);
    }
    launch.kernel = position->second;
  };
  for (Launch &launch : plan.prepare.launches) {
    place(launch, by_symbol[symbols[launch.kernel]]);
  }
  for (Launch &launch : call_launches(plan)) {
    Settings wanted = by_symbol[symbols[launch.kernel]];
    for (const Record &record : layer_records(records, target)) {
      if (runs_layer(launch, record)) {
        Settings changed = record.settings;
        changed.merge(wanted);
        wanted = changed;
      }
    }
    place(launch, wanted);
  }
  return settings;
}

void check_layer_records(const std::vector<Record> &records, const Target &target, const Plan &plan,
                         const std::vector<CompiledKernel> &kernels) {
  for (const Record &record : layer_records(records, target)) {
    const std::vector<CompiledKernel> found = kernels_of(record, plan, kernels);
    if (found.empty()) {
      fail("a record names the layer {}, which is in no kernel; `frit explain` lists the layers",
           quote(record.name));
    }
    // A layer may be spread over kernels, such as a reduction and its consumer.
    for (const auto &[name, value] : record.settings) {
      std::vector<std::string> refusals;
      for (const CompiledKernel &kernel : found) {
        if (!takes(candidates_of(kernel), name, value)) {
          refusals.push_back(describe(kernel));
        }
      }
      if (refusals.size() == found.size()) {
        fail("a record sets {}={} for the layer {}, but {}", name, value, quote(record.name),
             fmt::join(refusals, "; "));
      }
    }
  }
}

std::string unmatched_records(const std::vector<Record> &records, const Target &target,
                              const std::set<std::string> &met) {
  std::map<std::string, Settings> named;
  for (const Target &one : one_for_each_architecture(target)) {
    named.merge(settings_by_name(records, Record::Subject::kernel, one));
    named.merge(settings_by_name(records, Record::Subject::boundary, one));
  }
  const size_t total = named.size();
  std::erase_if(named, [&](const auto &record) { return met.contains(record.first); });
  if (named.empty()) {
    return "";
  }
  return fmt::format(
      "records for this target match no kernel ({} of {}), such as {}. Unless they are another "
      "model's, the model or Frit has changed since; run `frit tune` again",
      named.size(), total, named.begin()->first);
}

}  // namespace frit
