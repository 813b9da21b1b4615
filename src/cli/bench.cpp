#include <algorithm>
#include <chrono>
#include <random>

#include "cli/commands.h"
#include "cli/loaded_call.h"
#include "driver/architecture.h"
#include "ir/error.h"

namespace frit::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::chrono::milliseconds warm_up_time(200);
constexpr std::chrono::milliseconds measured_time(1000);
constexpr size_t min_calls = 5;

// Each dimension is as --dim says, else as a given input has it, else the least that is not 0.
SymbolValues choose_dims(const Description::Entry &entry, const Tensors &given, SymbolValues dims) {
  for (const auto &[name, value] : dims) {
    const auto range = entry.dims.find(name);
    if (range == entry.dims.end()) {
      fail("the model has no dimension '{}'; `frit explain` lists those it has", name);
    }
    if (value < range->second.min || value > range->second.max) {
      fail("dimension '{}' is {}, but the model was compiled for {}..{}", name, value,
           range->second.min, range->second.max);
    }
  }
  for (const Port &port : entry.inputs) {
    const auto input = given.find(port.name);
    if (input == given.end() || input->second.extents().size() != port.shape.size()) {
      continue;
    }
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const Atom *atom = port.shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol) {
        dims.try_emplace(atom->name, input->second.extents()[axis]);
      }
    }
  }
  for (const auto &[name, range] : entry.dims) {
    dims.try_emplace(name, std::max<int64_t>(range.min, 1));
  }
  return dims;
}

// Integers are 0, which is in range for whatever they index, and booleans are true.
Tensor made_up_input(const Port &port, const SymbolValues &dims, std::mt19937 &random) {
  std::vector<int64_t> extents;
  for (const Dim &extent : port.shape) {
    extents.push_back(extent.evaluate(dims));
  }
  const int64_t count = element_count(port.shape).evaluate(dims);
  if (!is_float(port.type)) {
    const int64_t value = port.type == ElementType::boolean ? 1 : 0;
    return Tensor::of_integers(port.type, extents, std::vector<int64_t>(count, value));
  }
  std::normal_distribution<double> normal;
  std::vector<double> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return Tensor::of_reals(port.type, extents, values);
}

// The time of each call, sorted.
std::vector<double> time_calls(LoadedCall &call, Clock::duration duration, size_t least_calls) {
  std::vector<double> times;
  const Clock::time_point end = Clock::now() + duration;
  while (times.size() < least_calls || Clock::now() < end) {
    const Clock::time_point start = Clock::now();
    call.run();
    times.push_back(Microseconds(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace

void bench_command(const CallOptions &options, const SymbolValues &dims) {
  const Description artifact = describe_artifact(options.artifact);
  const uint32_t index = choose_entry(artifact, options);
  const Description::Entry &entry = artifact.entries[index];
  Tensors inputs = read_inputs(entry, options);
  const SymbolValues chosen = choose_dims(entry, inputs, dims);
  std::mt19937 random;
  for (const Port &port : entry.inputs) {
    if (!inputs.contains(port.name)) {
      inputs[port.name] = made_up_input(port, chosen, random);
    }
  }

  LoadedCall call(options.artifact, artifact, index, inputs);
  time_calls(call, warm_up_time, 1);
  const std::vector<double> times = time_calls(call, measured_time, min_calls);

  fmt::print("{}, entry {}: {} for {} {} in {}\n", artifact.name, entry.name,
             counted(entry.kernels.size(), "kernel"), name_of(artifact.target),
             architectures_text(artifact.target), name_of(artifact.target.precision));
  for (const auto &[name, input] : inputs) {
    fmt::print("  {}: {}{}\n", name, name_of(input.type()),
               text_of(Shape(input.extents().begin(), input.extents().end())));
  }
  fmt::print("median {:.1f} us, fastest {:.1f} us, 90th percentile {:.1f} us, of {} calls\n",
             times[times.size() / 2], times.front(), times[times.size() * 9 / 10], times.size());
}

}  // namespace frit::cli
