#include "harness/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <ranges>
#include <utility>

#include "formats/npy.h"
#include "ir/error.h"

namespace frit::tools {
namespace {

// A prime, so that no two rows of a large matrix are equal.
constexpr int64_t most_distinct_values = 1'048'573;

int64_t count_of(const std::vector<int64_t> &extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

// The elements of `pattern`, over and over.
Tensor repeated(const Tensor &pattern, const std::vector<int64_t> &extents) {
  const size_t size = count_of(extents) * bytes_of(pattern.type());
  const std::span<const std::byte> source = pattern.bytes();
  std::vector<std::byte> bytes(size);
  std::copy_n(source.begin(), std::min(source.size(), size), bytes.begin());
  for (size_t done = source.size(); done < size; done *= 2) {
    std::copy_n(bytes.data(), std::min(done, size - done), bytes.data() + done);
  }
  return {pattern.type(), extents, std::move(bytes)};
}

template <typename Distribution>
Tensor drawn(ElementType type, const std::vector<int64_t> &extents, uint32_t seed,
             Distribution distribution) {
  if (!is_float(type)) {
    return filled_tensor(type, extents, type == ElementType::boolean ? 1 : 0);
  }
  std::mt19937 random(seed);
  std::vector<double> values(std::min(count_of(extents), most_distinct_values));
  std::ranges::generate(values, [&] { return distribution(random); });
  return repeated(Tensor::of_reals(type, {std::ssize(values)}, values), extents);
}

void check_input_name(const Description::Entry &entry, const std::string &name) {
  if (std::ranges::count(entry.inputs, name, &Port::name) == 0) {
    fail("there is no input '{}'; the model takes: {}", name,
         fmt::join(entry.inputs | std::views::transform(&Port::name), ", "));
  }
}

// Each dimension is as `dims` says, else as a given input has it, else near to `size`.
SymbolValues choose_dims(const Description::Entry &entry, const Tensors &given, SymbolValues dims,
                         std::optional<int64_t> size) {
  check_sizes(dims, entry.dims);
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
    dims.try_emplace(name, size ? std::clamp(*size, range.min, range.max) : usual_size(range));
  }
  return dims;
}

}  // namespace

Tensor made_up_tensor(ElementType type, const std::vector<int64_t> &extents, uint32_t seed,
                      double deviation) {
  return drawn(type, extents, seed,
               std::normal_distribution<float>(0, static_cast<float>(deviation)));
}

Tensor made_up_weight(const Port &port, uint32_t seed) {
  const std::vector<int64_t> extents = extents_of(port.shape);
  const int64_t count = count_of(extents);
  if (count <= 1 || count == std::ranges::max(extents)) {
    return drawn(port.type, extents, seed, std::uniform_real_distribution<float>(0.5, 1.5));
  }
  const int64_t depth = count / extents[0];
  return made_up_tensor(port.type, extents, seed, 1 / std::sqrt(static_cast<double>(depth)));
}

Tensor filled_tensor(ElementType type, const std::vector<int64_t> &extents, double value) {
  return repeated(Tensor::scalar(type, value), extents);
}

Tensors read_inputs(const Description::Entry &entry, const CallOptions &options) {
  Tensors inputs;
  for (const auto &[name, file] : options.inputs) {
    check_input_name(entry, name);
    inputs[name] = read_npy(file, std::ranges::find(entry.inputs, name, &Port::name)->type);
  }
  return inputs;
}

Tensors choose_inputs(const Description::Entry &entry, const CallOptions &options,
                      std::optional<int64_t> size) {
  Tensors inputs = read_inputs(entry, options);
  for (const auto &[name, value] : options.fills) {
    check_input_name(entry, name);
  }
  const SymbolValues dims = choose_dims(entry, inputs, options.sizes, size);
  uint32_t seed = 0;
  for (const Port &port : entry.inputs) {
    const std::vector<int64_t> extents = extents_of(port.shape, dims);
    if (const auto fill = options.fills.find(port.name); fill != options.fills.end()) {
      inputs[port.name] = filled_tensor(port.type, extents, fill->second);
    } else if (!inputs.contains(port.name)) {
      inputs[port.name] = made_up_tensor(port.type, extents, ++seed);
    }
  }
  return inputs;
}

std::vector<int64_t> extents_of(const Shape &shape, const SymbolValues &dims) {
  std::vector<int64_t> extents;
  for (const Dim &extent : shape) {
    extents.push_back(extent.evaluate(dims));
  }
  return extents;
}

}  // namespace frit::tools
