#include "passes/fold_constants.h"

#include <algorithm>
#include <cmath>

#include "ir/compose.h"
#include "ir/limits.h"
#include "ir/rewrite.h"
#include "ir/stored_copy.h"
#include "reference/interpreter.h"

namespace frit {
namespace {

bool is_empty(const Node &node) {
  return std::ranges::find(node.shape, Dim(0)) != node.shape.end();
}

bool is_small(const Node &node) {
  constexpr int64_t largest_fold = limits::elements_in_a_fold;
  return std::ranges::all_of(node.shape,
                             [](const Dim &extent) {
                               return extent.constant() && always_at_most(extent, largest_fold);
                             }) &&
         always_at_most(element_count(node.shape), largest_fold);
}

Tensor first_element(const Tensor &tensor) {
  const auto bytes = tensor.bytes().first(bytes_of(tensor.type()));
  return {tensor.type(), {}, {bytes.begin(), bytes.end()}};
}

bool is_uniform(const Tensor &tensor) {
  const auto bytes = tensor.bytes();
  return !bytes.empty() &&
         std::equal(bytes.begin() + bytes_of(tensor.type()), bytes.end(), bytes.begin());
}

// A tensor of one repeated value is kept as a scalar, which kernels need not load.
Value bake(Graph &graph, const Tensor &tensor, const Shape &shape) {
  return broadcast(graph, constant(graph, is_uniform(tensor) ? first_element(tensor) : tensor),
                   shape);
}

// The value of `node`, whose operands are in `part`, a graph that needs no arguments.
Tensor evaluate(Graph part, const Node &node) {
  part.outputs = {{"value", part.add(node)}};
  Tensor result = interpret(part, {}).outputs[0];
  if (!is_float(node.type)) {
    return result;
  }
  std::vector<double> reals(result.size());
  for (int64_t position = 0; position < result.size(); ++position) {
    reals[position] = result.real(position);
  }
  return Tensor::of_reals(node.type, result.extents(), reals);
}

Value identity(Graph &graph, const Node &node) {
  Graph part;
  const Node empty_fold = {.op = Op::reduce,
                           .type = node.type,
                           .operands = {filled(part, node.type, {0}, 0)},
                           .attributes = {{"combine", node.text("combine")}}};
  return bake(graph, evaluate(part, empty_fold), node.shape);
}

std::optional<Value> drop_empty_parts(Graph &graph, Node node) {
  const size_t dropped =
      std::erase_if(node.operands, [&](Value operand) { return is_empty(graph[operand]); });
  if (node.operands.size() == 1) {
    return node.operands[0];
  }
  return dropped > 0 ? std::optional(graph.add(node)) : std::nullopt;
}

std::optional<Value> drop_empty_work(Graph &graph, const Node &node) {
  const auto empty = [&](size_t position) { return is_empty(graph[node.operands[position]]); };
  const auto zeros = [&] { return filled(graph, node.type, node.shape, 0); };
  // Any index into an empty tensor is a fault, which must still be reported.
  if (node.op == Op::scatter) {
    return empty(1) ? std::optional(node.operands[0]) : std::nullopt;
  }
  if (is_empty(node)) {
    return zeros();
  }
  if (node.op == Op::concat) {
    return drop_empty_parts(graph, node);
  }
  if (node.op == Op::pad && empty(0)) {
    return broadcast(graph, node.operands[1], node.shape);
  }
  if (class_of(node.op) == OpClass::reduction && empty(0)) {
    return identity(graph, node);
  }
  if ((class_of(node.op) == OpClass::contraction && empty(1)) ||
      (node.op == Op::attention && empty(2))) {
    return zeros();
  }
  return std::nullopt;
}

// The operand that a node passes through unchanged.
std::optional<Value> unchanged_operand(const Graph &graph, const Node &node) {
  const std::vector<Value> &operands = node.operands;
  const auto is_one = [&](Value value) { return uniform_value(graph, value) == 1.0; };
  if ((node.op == Op::copy && !is_stored_copy(node)) ||
      (node.op == Op::cast && graph[operands[0]].type == node.type) ||
      (node.op == Op::pad && graph[operands[0]].shape == node.shape) ||
      ((node.op == Op::multiply || node.op == Op::divide) && is_one(operands[1]))) {
    return operands[0];
  }
  const bool is_conjunction = node.op == Op::bit_and && node.type == ElementType::boolean;
  if ((node.op == Op::multiply || is_conjunction) && is_one(operands[0])) {
    return operands[1];
  }
  if ((is_conjunction || node.op == Op::check) && is_one(operands[1])) {
    return operands[0];
  }
  if (node.op == Op::select && uniform_value(graph, operands[0])) {
    return operands[is_one(operands[0]) ? 1 : 2];
  }
  return std::nullopt;
}

// A map of scalars is computed once, whatever shape they were broadcast to.
std::optional<Value> fold_scalars(Graph &graph, const Node &node) {
  // A check of a scalar that is still here fails, which is for the call to report.
  if (class_of(node.op) != OpClass::map || node.op == Op::check) {
    return std::nullopt;
  }
  Graph part;
  Node scalar = node;
  scalar.shape = {};
  for (Value &operand : scalar.operands) {
    if (!uniform_value(graph, operand)) {
      return std::nullopt;
    }
    operand = constant(part, first_element(graph[view_of(graph, operand).source].tensor("value")));
  }
  return bake(graph, evaluate(part, scalar), node.shape);
}

// An element of an i64 as an expression of its place, if it is an iota or small, or a sum of two
// such.
std::optional<Dim> as_index(const Graph &graph, Value value, bool may_be_sum = true) {
  const auto [source, indices] = view_of(graph, value);
  const Node &node = graph[source];
  std::optional<Dim> index;
  if (node.type != ElementType::i64) {
    return index;
  }
  if (const auto number = uniform_value(graph, source); number && std::abs(*number) < 1e9) {
    return Dim(static_cast<int64_t>(*number));
  }
  if (node.op == Op::iota) {
    index = node.dim("value");
  } else if (node.op == Op::add && may_be_sum) {
    const auto left = as_index(graph, node.operands[0], false);
    const auto right = as_index(graph, node.operands[1], false);
    index = left && right ? std::optional(*left + *right) : std::nullopt;
  }
  constexpr int64_t largest = int64_t{1} << 31;
  const bool is_small =
      index && always_at_most(-largest, *index) && always_at_most(*index, largest);
  return is_small ? std::optional(index->substitute(indices)) : std::nullopt;
}

// As `arange(n) + 0 >= 0`, by which a mask would otherwise seem to vary with the query.
std::optional<Value> fold_comparison(Graph &graph, const Node &node) {
  if (node.op != Op::less && node.op != Op::less_equal) {
    return std::nullopt;
  }
  const auto left = as_index(graph, node.operands[0]);
  const auto right = as_index(graph, node.operands[1]);
  if (!left || !right || !always_at_most(*left + (node.op == Op::less ? 1 : 0), *right)) {
    return std::nullopt;
  }
  return filled(graph, node.type, node.shape, 1);
}

// Copies a small constant or iota, or a small view of one, into `part`.
std::optional<Value> copy_baked(const Graph &graph, Value value, Graph &part) {
  const Node &node = graph[value];
  const Node &source = node.op == Op::reindex ? graph[node.operands[0]] : node;
  if ((source.op != Op::constant && source.op != Op::iota) || !is_small(source) ||
      !is_small(node)) {
    return std::nullopt;
  }
  const Value copy = part.add(source);
  return node.op == Op::reindex ? reindex(part, copy, node.shape, node.dims("indices")) : copy;
}

std::optional<Value> fold_tensors(Graph &graph, const Node &node, int64_t &elements_left) {
  // The work of these two grows with their windows, which no shape bounds.
  if (node.op == Op::pool || node.op == Op::convolution || !is_small(node) || elements_left <= 0) {
    return std::nullopt;
  }
  Graph part;
  Node copy = node;
  for (Value &operand : copy.operands) {
    const auto baked = copy_baked(graph, operand, part);
    if (!baked) {
      return std::nullopt;
    }
    operand = *baked;
  }
  Graph whole = part;
  whole.add(copy);
  if (!whole.symbols().empty()) {
    return std::nullopt;
  }
  elements_left -= element_count(node.shape).evaluate({});
  try {
    return bake(graph, evaluate(part, copy), node.shape);
  } catch (const CallFault &) {
    return std::nullopt;
  }
}

// By the bytes, since a NaN would lose its payload in the interpreter's doubles.
std::optional<Value> fold_bitcast(Graph &graph, const Node &node) {
  const auto [source, indices] = view_of(graph, node.operands[0]);
  if (graph[source].op != Op::constant) {
    return std::nullopt;
  }
  const Tensor &value = graph[source].tensor("value");
  const Tensor same(node.type, value.extents(), {value.bytes().begin(), value.bytes().end()});
  return reindex(graph, constant(graph, same), node.shape, indices);
}

std::optional<Value> fold(Graph &graph, const Node &node, int64_t &elements_left) {
  if ((class_of(node.op) == OpClass::source && node.op != Op::constant) || is_user_layer(node.op) ||
      class_of(node.op) == OpClass::control) {
    return std::nullopt;
  }
  if (const auto result = drop_empty_work(graph, node)) {
    return result;
  }
  if (node.op == Op::constant) {
    return bake(graph, node.tensor("value"), node.shape);
  }
  if (node.op == Op::reindex) {
    return reindex(graph, node.operands[0], node.shape, node.dims("indices"));
  }
  if (node.op == Op::reduce && graph[node.operands[0]].shape.back() == 1) {
    return reshape(graph, node.operands[0], node.shape);
  }
  if (node.op == Op::bitcast) {
    return fold_bitcast(graph, node);
  }
  if (node.op == Op::iota) {
    const auto value = node.dim("value").constant();
    return value ? std::optional(
                       bake(graph, Tensor::of_integers(node.type, {}, {*value}), node.shape))
                 : std::nullopt;
  }
  if (const auto result = unchanged_operand(graph, node)) {
    return result;
  }
  if (const auto result = fold_scalars(graph, node)) {
    return result;
  }
  if (const auto result = fold_comparison(graph, node)) {
    return result;
  }
  return fold_tensors(graph, node, elements_left);
}

}  // namespace

Graph fold_constants(const Graph &graph) {
  int64_t elements_left = limits::elements_in_all_folds;
  return rewrite(graph, [&](Graph &result, const Node &node, Value /*original*/) {
    return fold(result, node, elements_left);
  });
}

}  // namespace frit
