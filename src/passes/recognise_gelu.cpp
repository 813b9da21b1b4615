#include "passes/recognise_gelu.h"

#include <algorithm>
#include <map>
#include <numbers>
#include <set>

#include "ir/compose.h"
#include "passes/access.h"

// Both sides of the erf or tanh, the "gate", are expanded as polynomials in x and the gate. Every
// spelling has the same two polynomials.

namespace frit {
namespace {

// How far below the root x and the gate may lie, and how far below the gate x may.
constexpr int outer_depth = 4;
constexpr int inner_depth = 8;

// From the powers of x and of the gate, to their coefficient.
using Polynomial = std::map<std::pair<int, int>, double>;

// Like terms are refused, not collected: 2x - x is not x when x is infinite.
std::optional<Polynomial> sum(Polynomial left, const Polynomial &right) {
  const size_t terms = left.size() + right.size();
  left.insert(right.begin(), right.end());
  return left.size() == terms ? std::optional(left) : std::nullopt;
}

std::optional<Polynomial> product(const Polynomial &left, const Polynomial &right) {
  Polynomial result;
  for (const auto &[left_powers, left_factor] : left) {
    for (const auto &[right_powers, right_factor] : right) {
      result[{left_powers.first + right_powers.first, left_powers.second + right_powers.second}] =
          left_factor * right_factor;
    }
  }
  return result.size() == left.size() * right.size() ? std::optional(result) : std::nullopt;
}

bool can_spell_gelu(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::divide || op == Op::power;
}

// A step on 16 bits with a number is spelled in float32.
Value uncast(const Graph &graph, Value value) {
  while (is_unrounded(graph[value])) {
    value = graph[value].operands[0];
  }
  return value;
}

struct Candidate {
  const Graph &graph;
  Value x;
  Value gate;

  // `depth` bounds the recursion.
  std::optional<Polynomial> expand(Value value, int depth) const {
    value = uncast(graph, value);
    if (value == x || value == gate) {
      return Polynomial{{value == x ? std::pair(1, 0) : std::pair(0, 1), 1}};
    }
    if (const auto number = uniform_value(graph, value)) {
      return Polynomial{{{0, 0}, *number}};
    }
    const Node &node = graph[value];
    if (depth == 0 || !can_spell_gelu(node.op)) {
      return std::nullopt;
    }
    const auto number = uniform_value(graph, node.operands[1]);
    if (node.op == Op::power) {
      const bool is_small_power =
          uncast(graph, node.operands[0]) == x && (number == 2.0 || number == 3.0);
      return is_small_power ? std::optional(Polynomial{{{number == 2.0 ? 2 : 3, 0}, 1}})
                            : std::nullopt;
    }
    const auto left = expand(node.operands[0], depth - 1);
    if (node.op == Op::divide) {
      return left && number ? product(*left, {{{0, 0}, 1 / *number}}) : std::nullopt;
    }
    const auto right = left ? expand(node.operands[1], depth - 1) : std::nullopt;
    if (!left || !right) {
      return std::nullopt;
    }
    return node.op == Op::add ? sum(*left, *right) : product(*left, *right);
  }

  bool expands_to(Value value, int depth, const Polynomial &wanted) const {
    const auto found = expand(value, depth);
    return found && std::ranges::equal(*found, wanted, [&](const auto &left, const auto &right) {
             return left.first == right.first &&
                    is_about(left.second, right.second, graph[gate].type);
           });
  }

  bool is_gelu(Value root) const {
    constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Polynomial argument = graph[gate].op == Op::erf
                                    ? Polynomial{{{1, 0}, std::numbers::sqrt2 / 2}}
                                    : Polynomial{{{1, 0}, slope}, {{3, 0}, slope * 0.044715}};
    return expands_to(root, outer_depth, {{{1, 0}, 0.5}, {{1, 1}, 0.5}}) &&
           expands_to(graph[gate].operands[0], inner_depth, argument);
  }
};

// The values that `root` is made of by a little arithmetic.
std::set<Value> ingredients(const Graph &graph, Value root) {
  std::set<Value> found;
  std::vector<Value> level = {root};
  for (int depth = 0; depth < outer_depth; ++depth) {
    std::vector<Value> next;
    for (const Value value : level) {
      if (can_spell_gelu(graph[value].op)) {
        for (const Value operand : graph[value].operands) {
          next.push_back(uncast(graph, operand));
        }
      }
    }
    found.insert(next.begin(), next.end());
    level = next;
  }
  return found;
}

}  // namespace

Graph recognise_gelu(const Graph &graph) {
  return replace_matches(graph, [&](Rebuilder &rebuilder, Value root) -> std::optional<Value> {
    const std::set<Value> values = ingredients(graph, root);
    for (const Value gate : values) {
      const Op op = graph[gate].op;
      if (op != Op::erf && op != Op::tanh) {
        continue;
      }
      for (const Value x : values) {
        if (x < gate && Candidate{graph, x, gate}.is_gelu(root)) {
          const Node &node = graph[root];
          // A batch norm before it leaves `x` in float32.
          const Value own = unrounded_cast(rebuilder.graph, rebuilder[x], graph[gate].type);
          const Op gelu = op == Op::erf ? Op::gelu : Op::gelu_tanh;
          return as_result(rebuilder.graph, rebuilder.graph.add(gelu, {own}, {}, node.layer), node);
        }
      }
    }
    return std::nullopt;
  });
}

}  // namespace frit
