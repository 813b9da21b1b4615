#include "passes/recognise_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "ir/compose.h"
#include "passes/access.h"
#include "passes/decompose.h"

// Accesses here are over the axes of the second matmul's left operand: [batch..., queries, keys].

namespace frit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int most_masks = 4;
// More nodes than lie between the two matmuls of any pattern that matches.
constexpr size_t most_nodes = 48;

// A select of -inf for the keys where `condition` is `hides`.
struct HiddenKeys {
  Access condition;
  bool hides = true;
};

struct Scores {
  Access product;
  double scale = 1;
  std::vector<Access> added;
  std::vector<HiddenKeys> hidden;
};

// Takes constant factors off `access` and puts them on `scale`. One that is far from 1 stays, since
// it may be what keeps the products in range.
Access unscaled(Access access, double &scale) {
  while (access.is(Op::multiply) || access.is(Op::divide)) {
    const size_t side = access.is(Op::multiply) && access.operand(0).uniform() ? 0 : 1;
    const double number = access.operand(side).uniform().value_or(0);
    const double next = access.is(Op::divide) ? scale / number : scale * number;
    if (std::isnan(next) || next < 0x1p-16 || next > 0x1p16) {
      break;
    }
    scale = next;
    access = access.operand(1 - side);
  }
  return access;
}

// `masks_left` bounds the recursion.
std::optional<Scores> match_scores(const Access &access, int query_axis, int masks_left) {
  double scale = 1;
  const Access product = unscaled(access, scale);
  if (product.is(Op::matmul)) {
    return Scores{product, scale};
  }
  if (masks_left > 0 && access.is(Op::add)) {
    for (const auto &[inner, mask] : access.either_order()) {
      if (auto scores = match_scores(inner, query_axis, masks_left - 1)) {
        scores->added.push_back(mask);
        return scores;
      }
    }
  }
  if (masks_left > 0 && access.is(Op::select) && !access.operand(0).uses_axis(query_axis)) {
    const bool hides = access.operand(1).uniform() == -infinity;
    if (hides || access.operand(2).uniform() == -infinity) {
      auto scores = match_scores(access.operand(hides ? 2 : 1), query_axis, masks_left - 1);
      // The select would also hide a NaN in a mask that was added before it.
      if (scores && scores->added.empty()) {
        scores->hidden.push_back({access.operand(0), hides});
        return scores;
      }
    }
  }
  return std::nullopt;
}

// Matches a select that gives 0 for NaN, and gives the value that it guards.
std::optional<Access> guarded_by(const Access &access) {
  if (!access.is(Op::select)) {
    return std::nullopt;
  }
  const bool negated = access.operand(0).is(Op::bit_not);
  const Access test = negated ? access.operand(0).operand(0) : access.operand(0);
  Access value = access.operand(negated ? 2 : 1);
  if (!test.is(Op::equal) || test.operand(0) != value || test.operand(1) != value ||
      access.operand(negated ? 1 : 2).uniform() != 0.0) {
    return std::nullopt;
  }
  return value;
}

bool any_uses(const Indices &indices, size_t count, int axis) {
  return std::any_of(indices.begin(), indices.begin() + static_cast<ptrdiff_t>(count),
                     [&](const Dim &index) { return index.uses_axis(axis); });
}

// Whether everything computed from `start` is on its way to `end`.
bool leads_only_to(const Readers &readers, Value start, Value end) {
  std::set<Value> pending = {start};
  for (size_t count = 0; count < most_nodes; ++count) {
    const Value value = pending.extract(pending.begin()).value();
    if (value == end || readers.is_result(value) || readers.nodes(value).empty()) {
      return value == end && pending.empty();
    }
    pending.insert(readers.nodes(value).begin(), readers.nodes(value).end());
  }
  return false;
}

class Attention {
 public:
  Attention(const Graph &graph, Value root)
      : graph_(graph),
        root_(root),
        shape_(graph[graph[root].operands[0]].shape),
        key_axis_(graph[root].rank() - 1),
        query_axis_(key_axis_ - 1) {}

  std::optional<Value> replace(Rebuilder &rebuilder, const Readers &readers) const {
    const Access weights(graph_, root().operands[0]);
    const auto guarded = guarded_by(weights);
    const Access softmax = guarded.value_or(weights);
    if (!softmax.is(Op::softmax) || !runs_along_keys(softmax)) {
      return std::nullopt;
    }
    const auto scores = match_scores(softmax.operand(0), query_axis_, most_masks);
    if (!scores || !pairs_queries_with_keys(scores->product) ||
        !fits_attention_kernel(root().type, depth_of(*scores), root().shape.back()) ||
        !leads_only_to(readers, scores->product.value(), root_)) {
      return std::nullopt;
    }
    return build(rebuilder, *scores, guarded ? "guarded" : "nan");
  }

 private:
  const Node &root() const { return graph_[root_]; }

  static const Dim &depth_of(const Scores &scores) {
    return scores.product.operand_shape(0).back();
  }

  bool runs_along_keys(const Access &softmax) const {
    const Indices &indices = softmax.indices();
    return softmax.node().shape.back() == shape_.back() &&
           indices.back() == axes_of(shape_).back() &&
           !any_uses(indices, indices.size() - 1, key_axis_);
  }

  // Whether the left operand's row is the same for all keys, and the right's column for all
  // queries.
  bool pairs_queries_with_keys(const Access &product) const {
    const Indices &indices = product.indices();
    return !any_uses(indices, indices.size() - 1, key_axis_) &&
           !any_uses(indices, indices.size() - 2, query_axis_) &&
           !indices.back().uses_axis(query_axis_);
  }

  Value add(Rebuilder &rebuilder, Op op, std::vector<Value> operands,
            Attributes attributes = {}) const {
    return rebuilder.graph.add(op, std::move(operands), std::move(attributes), root().layer);
  }

  // `value`, with `fill` in place of the hidden keys' elements.
  Value hide(Rebuilder &rebuilder, const HiddenKeys &keys, Value value, double fill) const {
    const Shape shape = rebuilder.graph[value].shape;
    const Value condition = keys.condition.build(rebuilder, shape);
    const Value other = filled(rebuilder.graph, root().type, shape, fill);
    return add(rebuilder, Op::select,
               {condition, keys.hides ? other : value, keys.hides ? value : other});
  }

  Value build_queries(Rebuilder &rebuilder, const Scores &scores, double &scale) const {
    Shape shape = shape_;
    shape.back() = depth_of(scores);
    Indices indices = scores.product.indices();
    indices.back() = axes_of(shape).back();
    return unscaled(scores.product.operand(0, indices), scale).build(rebuilder, shape);
  }

  Value build_keys(Rebuilder &rebuilder, const Scores &scores, double &scale) const {
    Shape shape = shape_;
    shape[query_axis_] = shape_.back();
    shape.back() = depth_of(scores);
    Indices axes = axes_of(shape);
    const Dim step = axes.back();
    axes[key_axis_] = axes[query_axis_];

    Indices indices = substitute(scores.product.indices(), axes);
    indices[indices.size() - 2] = step;
    Value keys = unscaled(scores.product.operand(1, indices), scale).build(rebuilder, shape);
    // An added -inf would not hide a NaN score, so hidden keys are made harmless.
    for (const HiddenKeys &hidden : scores.hidden) {
      keys = hide(rebuilder, {hidden.condition.over(axes), hidden.hides}, keys, 0);
    }
    return keys;
  }

  std::optional<Value> build_mask(Rebuilder &rebuilder, const Scores &scores) const {
    std::optional<Value> mask;
    for (const HiddenKeys &hidden : scores.hidden) {
      const Value rest = mask ? *mask : filled(rebuilder.graph, root().type, shape_, 0);
      mask = hide(rebuilder, hidden, rest, -infinity);
    }
    for (const Access &added : scores.added) {
      const Value term = added.build(rebuilder, shape_);
      mask = mask ? add(rebuilder, Op::add, {*mask, term}) : term;
    }
    return mask;
  }

  Value build(Rebuilder &rebuilder, const Scores &scores, const std::string &masked_rows) const {
    double scale = scores.scale;
    std::vector<Value> operands = {build_queries(rebuilder, scores, scale),
                                   build_keys(rebuilder, scores, scale),
                                   rebuilder[root().operands[1]]};
    if (const auto mask = build_mask(rebuilder, scores)) {
      operands.push_back(*mask);
    }
    return add(rebuilder, Op::attention, operands,
               {{"scale", scale}, {"causal", Dim(0)}, {"masked_rows", masked_rows}});
  }

  const Graph &graph_;
  Value root_;
  Shape shape_;
  int key_axis_;
  int query_axis_;
};

}  // namespace

Graph recognise_attention(const Graph &graph) {
  const Readers readers(graph);
  return replace_matches(graph, [&](Rebuilder &rebuilder, Value value) {
    return graph[value].op == Op::matmul ? Attention(graph, value).replace(rebuilder, readers)
                                         : std::nullopt;
  });
}

}  // namespace frit
