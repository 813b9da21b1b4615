#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/index_map.h"
#include "passes/rebuilder.h"

namespace frit::inline matching {

// One element of a node, as a function of the axes of a pattern's root. Views are seen through, so
// a pattern need not say where they stand, and two accesses that compare equal are the same number.
class Access {
 public:
  Access(const Graph &graph, Value value, Indices indices);
  // The root itself.
  Access(const Graph &graph, Value value);

  Value value() const { return value_; }
  const Indices &indices() const { return indices_; }
  const Node &node() const { return (*graph_)[value_]; }
  bool is(Op op) const { return node().op == op; }
  // Its value, if it is a scalar constant.
  std::optional<double> uniform() const;

  // The same element of an operand, or the one at `indices`.
  Access operand(size_t position) const;
  Access operand(size_t position, Indices indices) const;
  const Shape &operand_shape(size_t position) const;
  // The two operands of a map, in each order.
  std::array<std::pair<Access, Access>, 2> either_order() const;

  // In terms of other axes: each `$k` becomes `axes[k]`.
  Access over(const Indices &axes) const;
  // All its elements over `shape`, in the new graph.
  Value build(Rebuilder &rebuilder, const Shape &shape) const;

  bool operator==(const Access &) const = default;

 private:
  const Graph *graph_;
  Value value_;
  Indices indices_;
};

// Whether a constant of `type` is `exact`, but for a few roundings.
bool is_about(double value, double exact, ElementType type);

struct Quotient {
  Access dividend;
  Access divisor;
};

// Matches a / b and a * (1 / b).
std::optional<Quotient> quotient_of(const Access &access);

// `operand`, folded over `axes` of the root.
struct Fold {
  Access operand;
  std::vector<int> axes;
  Dim length;
};

// Matches a reduce that the root, of `shape`, repeats along just as many elements as it folds.
std::optional<Fold> fold_of(const Access &access, std::string_view combine, const Shape &shape);

// Adds an op of the row class, applied to `fold.operand` along `fold.axes`, in place of `root`.
Value build_row_op(Rebuilder &rebuilder, const Node &root, const Fold &fold, Op op,
                   Attributes attributes = {});

}  // namespace frit::inline matching
