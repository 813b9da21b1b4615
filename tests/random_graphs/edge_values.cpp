#include "random_graphs/edge_values.h"

#include <limits>

#include "ir/compose.h"
#include "random_graphs/draft.h"

namespace frit::random_graphs {
namespace {

// The left or the right one of each pair of `values`.
template <typename Number>
std::vector<Number> paired(const std::vector<Number> &values, bool is_left) {
  std::vector<Number> side;
  for (const Number left : values) {
    for (const Number right : values) {
      side.push_back(is_left ? left : right);
    }
  }
  return side;
}

Tensor edge_values(ElementType type, bool is_left) {
  if (is_float(type)) {
    constexpr double inf = std::numeric_limits<double>::infinity();
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    const auto values =
        paired<double>({0,   -0.0, 1,   -1,   0.5,  -2.5, 3,     1e-3, 1e-30, 100, -100,
                        300, 5000, 3e9, -3e9, 1e19, 3e38, -3e38, inf,  -inf,  nan},
                       is_left);
    return Tensor::of_reals(type, {std::ssize(values)}, values);
  }
  const auto half = static_cast<int64_t>(uint64_t{1} << (8 * bytes_of(type) - 1));
  const auto values =
      type == ElementType::boolean
          ? paired<int64_t>({0, 1}, is_left)
          : paired<int64_t>({0, 1, -1, 2, -2, 3, 7, -7, 64, half, ~half, half + 1}, is_left);
  return Tensor::of_integers(type, {std::ssize(values)}, values);
}

}  // namespace

RandomGraph edge_value_graph(ElementType type) {
  const Arguments call{.inputs = {edge_values(type, true), edge_values(type, false)}};
  Graph graph;
  const auto input = [&](const std::string &name) {
    return graph.add({.op = Op::input,
                      .type = type,
                      .shape = {call.inputs[0].size()},
                      .attributes = {{"name", name}}});
  };
  const std::vector<Value> inputs = {input("input0"), input("input1")};

  for (const Op op : all_ops) {
    const OpInfo &info = info_of(op);
    if (is_arithmetic(op) && is_of_kind(type, info.types)) {
      const Value result = graph.add(op, {inputs.begin(), inputs.begin() + info.min_operands});
      graph.outputs.push_back({std::string(info.name), result});
    }
  }
  for (int index = 0; index <= static_cast<int>(ElementType::f64); ++index) {
    const auto other = static_cast<ElementType>(index);
    graph.outputs.push_back({"to_" + std::string(name_of(other)), cast(graph, inputs[0], other)});
  }
  return {.graph = graph, .calls = {call}};
}

}  // namespace frit::random_graphs
