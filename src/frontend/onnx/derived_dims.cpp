#include "frontend/onnx/derived_dims.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

namespace frit::onnx {
namespace {

// Each costs an import or more, so a file with very many inputs is not searched.
constexpr size_t most_sums = 32;

bool has_extent(const frit::Node &node, const Dim &extent) {
  return std::ranges::count(node.shape, extent) > 0;
}

// Each dimension that is given, plus each extent of an input that lacks that dimension.
std::vector<Dim> possible_sums(const File &file, const NamedDims &given) {
  using Extent = decltype(Input::extents)::value_type;
  std::vector<Dim> sums;
  for (const auto &[name, dim] : given) {
    for (const Input &input : file.inputs) {
      if (std::ranges::count(input.extents, Extent(name)) > 0) {
        continue;
      }
      for (const Extent &extent : input.extents) {
        const auto *other = std::get_if<std::string>(&extent);
        if (other != nullptr && !given.contains(*other)) {
          continue;
        }
        const Dim sum = dim + (other != nullptr ? given.at(*other) : std::get<int64_t>(extent));
        if (sums.size() < most_sums && std::ranges::count(sums, sum) == 0) {
          sums.push_back(sum);
        }
      }
    }
  }
  return sums;
}

// Whether integers or booleans of an input that is `length` long are read at just `keys` places, to
// go straight into attention's scores. So `transformers` reads a mask, which may then be longer.
bool masks_keys(const Graph &graph, const Dim &length, const Dim &keys) {
  std::vector<bool> is_from_input(graph.size());
  std::vector<bool> is_mask(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const frit::Node &node = graph[value];
    if ((node.op == Op::softmax && is_mask[node.operands[0]]) ||
        (node.op == Op::attention && node.operands.size() > 3 && is_mask[node.operands[3]])) {
      return true;
    }
    const auto inherits = [&](const std::vector<bool> &marks) {
      return !is_anchor(node.op) &&
             std::ranges::any_of(node.operands, [&](Value operand) { return marks[operand]; });
    };
    is_from_input[value] = node.op == Op::input ? !is_float(node.type) && has_extent(node, length)
                                                : inherits(is_from_input);
    is_mask[value] = inherits(is_mask) ||
                     (is_from_input[value] && has_extent(node, keys) && !has_extent(node, length));
  }
  return false;
}

class Trials {
 public:
  explicit Trials(const Import &import) : import_(import) {}

  // Whether the graph makes sense at `dims`, and ties the dimension `name` to its value there.
  bool ties(const NamedDims &dims, const std::string &name) {
    const Dim &sum = dims.at(name);
    NamedDims loose = dims;
    loose[name] = sum + Dim::symbol(name, {0, 1});
    if (const std::optional<Graph> graph = attempt(loose, /*keeps_error=*/false)) {
      return masks_keys(*graph, loose[name], sum) ||
             std::ranges::count(mask_lengths_, std::pair(loose[name], sum)) > 0;
    }
    // If it takes any length in the sum's range, it has refused only the greatest.
    loose[name] = Dim::symbol(name, sum.range());
    return attempt(dims, /*keeps_error=*/true) &&
           (sum.constant() || !attempt(loose, /*keeps_error=*/false));
  }

  // Why the graph was refused, at the sum with which it got the furthest.
  const std::string &error() const { return error_; }

 private:
  std::optional<Graph> attempt(const NamedDims &dims, bool keeps_error) {
    Builder builder;
    try {
      mask_lengths_ = import_(dims, builder);
      return std::move(builder.graph());
    } catch (const Error &error) {
      if (keeps_error && builder.graph().size() > furthest_) {
        furthest_ = builder.graph().size();
        error_ = error.what();
      }
      return std::nullopt;
    }
  }

  const Import &import_;
  MaskLengths mask_lengths_;  // of the last attempt
  Value furthest_ = 0;
  std::string error_;
};

}  // namespace

NamedDims with_derived_dims(const File &file, const NamedDims &given,
                            const std::set<std::string> &missing, const Import &import) {
  if (missing.empty()) {
    return given;
  }
  Trials trials(import);
  std::vector<NamedDims> found;
  for (const Dim &sum : possible_sums(file, given)) {
    NamedDims dims = given;
    for (const std::string &name : missing) {
      dims.emplace(name, sum);
    }
    if (std::ranges::all_of(missing, [&](const auto &name) { return trials.ties(dims, name); })) {
      found.push_back(dims);
    }
  }
  if (found.size() == 1) {
    return found.front();
  }
  fail("no range is given for the dimension{} '{}': give one, as in --dim {}=1..32{}",
       missing.size() > 1 ? "s" : "", fmt::join(missing, "', '"), *missing.begin(),
       trials.error().empty()
           ? ""
           : fmt::format(". Only a length that the graph shows to be the sum of two others needs "
                         "none, and the likeliest sum was refused: {}",
                         trials.error()));
}

}  // namespace frit::onnx
