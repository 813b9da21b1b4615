#include "quantize/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "formats/npy.h"
#include "ir/error.h"

namespace frit::tools {
namespace {

const Atom *symbol_in(const Dim &extent) {
  const Atom *atom = extent.atom();
  return atom != nullptr && atom->kind == Atom::Kind::symbol ? atom : nullptr;
}

void check_shape(const Node &input, const Tensor &given, SymbolValues &sizes) {
  const std::vector<int64_t> &extents = given.extents();
  if (given.size() == 0 && element_count(input.shape).range().min > 0) {
    fail("is empty");
  }
  for (int axis = 0; axis < input.rank() || axis < std::ssize(extents); ++axis) {
    const Range range = axis < input.rank() ? input.shape[axis].range() : Range();
    const Atom *symbol = axis < input.rank() ? symbol_in(input.shape[axis]) : nullptr;
    if (input.rank() != std::ssize(extents) || extents[axis] < range.min ||
        extents[axis] > range.max ||
        (symbol != nullptr &&
         sizes.emplace(symbol->name, extents[axis]).first->second != extents[axis])) {
      fail("is {}, and the model takes {}{}", type_text(given), signature_of(input),
           symbol != nullptr ? fmt::format(", with one {} of {}..{} for all its inputs",
                                           symbol->name, range.min, range.max)
                             : "");
    }
  }
}

// NumPy's own types are wider than most models', so any of the right kind will do.
Tensor converted(const Tensor &given, ElementType type) {
  if (is_float(given.type()) && !is_float(type)) {
    fail("is {}, and the model takes {}", name_of(given.type()), name_of(type));
  }
  const auto each = [&](auto element) {
    std::vector<decltype((given.*element)(0))> elements(given.size());
    for (int64_t index = 0; index < std::ssize(elements); ++index) {
      elements[index] = (given.*element)(index);
    }
    return elements;
  };
  Tensor result = given.type() == type ? given
                  : is_float(type)
                      ? Tensor::of_reals(type, given.extents(), each(&Tensor::real))
                      : Tensor::of_integers(type, given.extents(), each(&Tensor::integer));
  for (int64_t index = 0, count = result.size(); index < count; ++index) {
    if (!std::isfinite(result.real(index)) ||
        (!is_float(type) && result.real(index) != given.real(index))) {
      fail("has {} as element {}, which is not a finite {}", given.real(index), index,
           name_of(type));
    }
  }
  return result;
}

// Arrays that numpy.savez was given with no names count by their order.
Tensors inputs_for(const Graph &graph, Tensors arrays) {
  const std::vector<Value> values = graph.nodes_of(Op::input);
  const auto names =
      values | std::views::transform([&](Value input) { return graph[input].text("name"); });
  for (size_t position = 0; position < values.size(); ++position) {
    if (const std::string unnamed = fmt::format("arr_{}", position);
        arrays.contains(unnamed) && !arrays.contains(names[position])) {
      arrays[names[position]] = arrays.extract(unnamed).mapped();
    }
  }
  for (const auto &[name, array] : arrays) {
    if (std::ranges::count(names, name) == 0) {
      fail("there is no input '{}'; the model takes: {}", name, fmt::join(names, ", "));
    }
  }
  SymbolValues sizes;
  for (const Value input : values) {
    const std::string &name = graph[input].text("name");
    try {
      require(arrays.contains(name), "is missing");
      check_shape(graph[input], arrays.at(name), sizes);
      arrays[name] = converted(arrays.at(name), graph[input].type);
    } catch (const Error &error) {
      fail("input '{}' {}", name, error.what());
    }
  }
  return arrays;
}

Sample sample_in(const std::filesystem::path &file, const Model &model) {
  const Tensors arrays = read_npz(file);
  std::vector<std::string> problems;
  for (const Entry &entry : model.entries) {
    try {
      return {file, problems.size(), inputs_for(entry.graph, arrays)};
    } catch (const Error &error) {
      problems.push_back(model.entries.size() == 1
                             ? error.what()
                             : fmt::format("for {}, {}", entry.name, error.what()));
    }
  }
  fail("{}: {}", file.string(), fmt::join(problems, "; "));
}

Tensor rows_of(const Tensor &tensor, int64_t first, int64_t end) {
  std::vector<int64_t> extents = tensor.extents();
  const size_t row = tensor.bytes().size() / extents[0];
  const auto bytes = tensor.bytes().subspan(first * row, (end - first) * row);
  extents[0] = end - first;
  return {tensor.type(), extents, {bytes.begin(), bytes.end()}};
}

}  // namespace

std::vector<Sample> read_samples(const std::vector<std::filesystem::path> &files,
                                 const Model &model) {
  std::vector<Sample> samples;
  samples.reserve(files.size());
  for (const std::filesystem::path &file : files) {
    samples.push_back(sample_in(file, model));
  }
  return samples;
}

std::vector<Sample> pieces_of(const Sample &sample, const Model &model) {
  constexpr int64_t most_pieces = 16;
  const Graph &graph = model.entries[sample.entry].graph;
  const std::vector<Value> inputs = graph.nodes_of(Op::input);
  const Atom *batch = inputs.empty() || graph[inputs[0]].rank() == 0
                          ? nullptr
                          : symbol_in(graph[inputs[0]].shape[0]);
  const auto starts_with_it = [&](Value input) {
    const Shape &shape = graph[input].shape;
    return !shape.empty() && shape[0] == graph[inputs[0]].shape[0] &&
           std::ranges::count(shape, shape[0]) == 1;
  };
  if (batch == nullptr || !std::ranges::all_of(inputs, starts_with_it)) {
    return {sample};
  }
  const int64_t rows = sample.inputs.begin()->second.extents()[0];
  const int64_t count = std::min(rows / std::max<int64_t>(batch->range.min, 1), most_pieces);
  std::vector<Sample> pieces(count, sample);
  for (int64_t piece = 0; piece < count; ++piece) {
    for (auto &[name, input] : pieces[piece].inputs) {
      input = rows_of(input, piece * rows / count, (piece + 1) * rows / count);
    }
  }
  return pieces;
}

}  // namespace frit::tools
