#include "passes/recognise_attention.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "ir/compose.h"
#include "ir/score_function.h"
#include "passes/access.h"
#include "passes/decompose.h"

// Accesses here are over the axes of the second matmul's left operand: [batch..., queries, keys].

namespace frit {
namespace {

constexpr int most_steps = 8;
// Added to this, no finite score shows.
constexpr double absorbing = -1e30;
// More nodes than lie between the two matmuls of any pattern that matches.
constexpr size_t most_nodes = 48;

// A term that is added to the scores, or a condition under which they are filled.
struct MaskTerm {
  Access value;
  std::optional<bool> fills_where;
};

struct Scores {
  Access product;
  double scale = 1;
  ScoreFunction function;
  std::vector<MaskTerm> mask;
};

// Arithmetic on 16 bits is often spelled in float32, which is how attention does it anyway.
Access unrounded(Access access, ElementType type) {
  const auto is_own = [&](const Access &each) {
    return each.node().type == type || (is_half(type) && each.node().type == ElementType::f32);
  };
  while (access.is(Op::cast) && is_own(access) && is_own(access.operand(0))) {
    access = access.operand(0);
  }
  return access;
}

// Takes constant factors off `access`, which is of `type` or wider, and puts them on `scale`. One
// that is far from 1 stays, since it may be what keeps the products in range.
Access unscaled(Access access, ElementType type, double &scale) {
  Access inner = unrounded(access, type);
  for (double factor = scale;;) {
    if (inner.node().type == type) {
      std::tie(access, scale) = std::pair(inner, factor);
    }
    if (!inner.is(Op::multiply) && !inner.is(Op::divide)) {
      return access;
    }
    const size_t side = inner.is(Op::multiply) && inner.operand(0).uniform() ? 0 : 1;
    const double number = inner.operand(side).uniform().value_or(0);
    factor = inner.is(Op::divide) ? factor / number : factor * number;
    if (std::isnan(factor) || factor < 0x1p-16 || factor > 0x1p16) {
      return access;
    }
    inner = unrounded(inner.operand(1 - side), type);
  }
}

std::optional<Scores> match_scores(const Access &given, ElementType type, int steps_left);

// A map of the scores and constants, before any mask.
std::optional<Scores> match_step(const Access &access, ElementType type, int steps_left) {
  const Op op = access.node().op;
  const bool is_binary = access.node().operands.size() == 2;
  const bool commutes =
      op == Op::add || op == Op::multiply || op == Op::minimum || op == Op::maximum;
  const size_t side = commutes && access.operand(0).uniform() ? 1 : 0;
  const auto constant = is_binary ? access.operand(1 - side).uniform() : std::nullopt;
  auto scores =
      is_binary && !constant ? std::nullopt : match_scores(access.operand(side), type, steps_left);
  if (!scores || !scores->mask.empty()) {
    return std::nullopt;
  }
  scores->function.steps.push_back({op, constant});
  return scores;
}

std::optional<Scores> match_fill(const Access &select, ElementType type, int steps_left) {
  const bool fills_where = select.operand(1).uniform().has_value();
  const auto fill = select.operand(fills_where ? 1 : 2).uniform();
  auto scores =
      fill ? match_scores(select.operand(fills_where ? 2 : 1), type, steps_left) : std::nullopt;
  // Where nothing is filled the mask is 0, which must not read as the fill.
  if (!scores || !(*fill < 0) || (select.node().type != type && !std::isinf(*fill)) ||
      scores->function.fill.value_or(*fill) != *fill) {
    return std::nullopt;
  }
  scores->function.fill = fill;
  scores->mask.push_back({select.operand(0), fills_where});
  return scores;
}

// `steps_left` bounds the recursion.
std::optional<Scores> match_scores(const Access &given, ElementType type, int steps_left) {
  const Access access = unrounded(given, type);
  double scale = 1;
  const Access product = unscaled(access, type, scale);
  if (product.is(Op::matmul) && product.node().type == type) {
    return Scores{product, scale};
  }
  if (steps_left-- == 0) {
    return std::nullopt;
  }
  if (access.is(Op::add)) {
    for (const auto &[inner, term] : access.either_order()) {
      const Access added = term.node().type != type && term.is(Op::cast) ? term.operand(0) : term;
      const bool is_mask = !added.uniform() && added.node().type == type;
      if (auto scores = is_mask ? match_scores(inner, type, steps_left) : std::nullopt) {
        scores->mask.push_back({added});
        return scores;
      }
    }
  }
  return access.is(Op::select)                      ? match_fill(access, type, steps_left)
         : ScoreFunction::is_step(access.node().op) ? match_step(access, type, steps_left)
                                                    : std::nullopt;
}

// One mask cannot both add and fill, unless its fill would hide whatever is added.
bool fits_one_mask(const Scores &scores) {
  const auto fills = [](const MaskTerm &term) { return term.fills_where.has_value(); };
  return scores.function.fill.value_or(absorbing) <= absorbing ||
         std::ranges::all_of(scores.mask, fills);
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
    const ElementType type = root().type;
    const Access weights = unrounded({graph_, root().operands[0]}, type);
    const auto guarded = guarded_by(weights);
    const Access softmax = unrounded(guarded.value_or(weights), type);
    if (!softmax.is(Op::softmax) || softmax.node().attributes.contains("log") ||
        !runs_along_keys(softmax)) {
      return std::nullopt;
    }
    const auto scores = match_scores(softmax.operand(0), type, most_steps);
    if (!scores || !fits_one_mask(*scores) || !pairs_queries_with_keys(scores->product) ||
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

  Value build_queries(Rebuilder &rebuilder, const Scores &scores, double &scale) const {
    Shape shape = shape_;
    shape.back() = depth_of(scores);
    Indices indices = scores.product.indices();
    indices.back() = axes_of(shape).back();
    return unscaled(scores.product.operand(0, indices), root().type, scale).build(rebuilder, shape);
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
    return unscaled(scores.product.operand(1, indices), root().type, scale).build(rebuilder, shape);
  }

  std::optional<Value> build_mask(Rebuilder &rebuilder, const Scores &scores) const {
    std::optional<Value> mask;
    for (const auto &[access, fills_where] : scores.mask) {
      const Value term = access.build(rebuilder, shape_);
      if (!fills_where) {
        mask = mask ? add(rebuilder, Op::add, {*mask, term}) : term;
        continue;
      }
      const Value rest = mask ? *mask : filled(rebuilder.graph, root().type, shape_, 0);
      const Value fill = filled(rebuilder.graph, root().type, shape_, scores.function.fill.value());
      mask = add(rebuilder, Op::select,
                 {term, *fills_where ? fill : rest, *fills_where ? rest : fill});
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
    Attributes attributes = {{"scale", scale}, {"causal", Dim(0)}, {"masked_rows", masked_rows}};
    if (const std::string function = scores.function.text(); !function.empty()) {
      attributes["score"] = function;
    }
    return add(rebuilder, Op::attention, operands, attributes);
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
