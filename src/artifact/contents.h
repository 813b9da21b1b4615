#pragma once

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "planner/plan.h"
#include "schema/program.h"
#include "target/target.h"

namespace frit {

struct LibraryChoice {
  bool is_open = false;  // whether a record may choose between the kernel and a vendor's library
  std::optional<runtime::Gemm<Dim>> gemm;  // if some call may go to the library
};

// One of a plan's kernels, once it is compiled.
struct CompiledKernel {
  std::string symbol;
  std::filesystem::path folder;  // has the files that `frit-worker` wrote
  LibraryChoice library;
};

// The model as it is planned and compiled for one architecture.
struct Variant {
  Target target;
  Plan plan;
  std::vector<CompiledKernel> kernels;
};

// A copy of an entry, with some dimensions fixed, that runs in its place when a call has those
// sizes.
struct Specialization {
  size_t entry = 0;
  SymbolValues sizes;

  bool operator==(const Specialization &) const = default;
};

// Names that a checkpoint of the source model may have, beside those of the weights and states.
struct SourceNames {
  // For a weight or a state, its other names.
  std::map<std::string, std::set<std::string>> aliases;
  // Tensors whose values were compiled in.
  std::map<std::string, Tensor> constants;
};

// The launches of all a plan's entries, in order. Those of `prepare` are not among them.
auto call_launches(auto &plan) {
  decltype(entry_launches(plan.entries.front())) launches;
  for (auto &entry : plan.entries) {
    std::ranges::copy(entry_launches(entry), std::back_inserter(launches));
  }
  return launches;
}

// All that goes into an artifact.
struct Contents {
  std::string name;
  Target target;
  // One for each of the target's architectures. They differ in no entry, state or weight.
  std::vector<Variant> variants;
  // What the last entries of each plan are.
  std::vector<Specialization> specializations;
  int source_ops = 0;
  // The options with which the model was read.
  std::map<std::string, Range> source_dims;
  std::map<std::string, std::string> source_states;
  std::string signature;     // JSON for the Python package, or empty
  std::string quantization;  // the same for `frit explain`
  // The plan's weights, or nothing for an artifact without them.
  std::optional<std::map<std::string, Tensor>> weights;
  SourceNames source_names;

  // Those that a caller can name.
  std::span<const EntryPlan> entries_of(const Plan &plan) const {
    return std::span(plan.entries).first(plan.entries.size() - specializations.size());
  }
};

}  // namespace frit
