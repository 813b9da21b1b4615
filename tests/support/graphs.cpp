#include "support/graphs.h"

#include <cmath>
#include <random>
#include <sstream>

#include "ir/compose.h"
#include "ir/text.h"

namespace frit::support {
namespace {

std::string expand_filled(const std::string &line) {
  constexpr std::string_view marker = " = filled ";
  const size_t start = line.find(marker);
  if (start == std::string::npos) {
    return line;
  }
  const std::string name = line.substr(0, start);
  const std::string rest = line.substr(start + marker.size());
  const size_t end = rest.rfind(']') + 1;
  return fmt::format(
      "{0}_scalar = constant {1}[] value={{{2}}}\n{0} = reindex({0}_scalar) {3} indices=[]", name,
      rest.substr(0, rest.find('[')), rest.substr(end), rest.substr(0, end));
}

Tensor random_tensor(const Node &node, const SymbolValues &symbols, uint64_t seed) {
  const std::string key = node.text("name") + "/" + std::to_string(seed);
  std::seed_seq sequence(key.begin(), key.end());
  std::mt19937_64 engine(sequence);
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  };

  std::vector<int64_t> extents;
  for (const Dim &extent : node.shape) {
    extents.push_back(extent.evaluate(symbols));
  }
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (int64_t left = element_count(node.shape).evaluate(symbols); left > 0; --left) {
    reals.push_back(static_cast<double>(between(-32, 32)) / 16);
    integers.push_back(node.type == ElementType::boolean ? between(0, 1) : between(-9, 9));
  }
  return is_float(node.type) ? Tensor::of_reals(node.type, extents, reals)
                             : Tensor::of_integers(node.type, extents, integers);
}

bool agree(double expected, double actual, double tolerance) {
  return expected == actual || std::abs(expected - actual) <= tolerance ||
         (std::isnan(expected) && std::isnan(actual));
}

}  // namespace

Graph parse_body(std::string_view body) {
  std::string text = "frit 1\ndim n 1..32\ndim m 0..8\nentry main {\n";
  std::istringstream lines{std::string(body)};
  for (std::string line; std::getline(lines, line);) {
    text += expand_filled(line) + "\n";
  }
  return parse_graph(text + "}\n");
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  size_t position = text.find(from);
  if (position == std::string::npos) {
    fail("there is no '{}' to replace", from);
  }
  for (; position != std::string::npos; position = text.find(from, position + to.size())) {
    text.replace(position, from.size(), to);
  }
  return text;
}

std::string work_of(const Graph &graph) {
  const std::vector<bool> at_load = known_at_load(graph);
  std::string work;
  for (Value value = 0; value < graph.size(); ++value) {
    const Op op = graph[value].op;
    if (!at_load[value] && class_of(op) != OpClass::source && class_of(op) != OpClass::view) {
      work += (work.empty() ? "" : " ") + std::string(name_of(op));
    }
  }
  return work;
}

Arguments random_arguments(const Graph &graph, const SymbolValues &symbols, uint64_t seed) {
  Arguments arguments{.symbols = symbols};
  for (Value value = 0; value < graph.size(); ++value) {
    const Node &node = graph[value];
    if (node.op == Op::input) {
      arguments.inputs.push_back(random_tensor(node, symbols, seed));
    } else if (node.op == Op::weight) {
      arguments.weights[node.text("name")] = random_tensor(node, symbols, seed);
    }
  }
  return arguments;
}

Tensor with_element(const Tensor &tensor, int64_t position, double value) {
  std::vector<double> reals(tensor.size());
  for (int64_t index = 0; index < tensor.size(); ++index) {
    reals[index] = index == position ? value : tensor.real(index);
  }
  return Tensor::of_reals(tensor.type(), tensor.extents(), reals);
}

std::string difference(const Tensor &expected, const Tensor &actual, double tolerance) {
  if (expected.type() != actual.type() || expected.extents() != actual.extents()) {
    return "the types or the extents differ";
  }
  for (int64_t index = 0; index < expected.size(); ++index) {
    if (is_float(expected.type()) ? !agree(expected.real(index), actual.real(index), tolerance)
                                  : expected.integer(index) != actual.integer(index)) {
      return fmt::format("element {} is {}, not {}", index, actual.real(index),
                         expected.real(index));
    }
  }
  return "";
}

}  // namespace frit::support
