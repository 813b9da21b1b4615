#include "schedules/cuda/gemm/strip_sums.h"

#include <algorithm>

#include "ir/compose.h"
#include "kernel/accesses.h"
#include "kernel/fusion.h"
#include "kernel/layout.h"
#include "kernel/strip_sums.h"
#include "passes/access.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {
namespace {

// What a warp has of a tile.
constexpr int height = 16;

bool has_strips(const Graph &graph, const Node &node, const Target &target) {
  const auto is_special = [&](const char *key) { return node.attributes.contains(key); };
  if (class_of(node.op) != OpClass::contraction || !is_gemm(node) || !is_hopper(target) ||
      !runs_in_halves(node, node.type, target) ||
      std::ranges::any_of(std::array{"codes", "direct", "epsilon", "partial", "schedule", "wide"},
                          is_special)) {
    return false;
  }
  const Shape extents = loops_of(node).extents;
  const Shape &right = graph[node.operands[1]].shape;
  const Dim &run = right.rbegin()[1];
  const Dim depth = node.op == Op::matmul ? run : element_count(right) / right.back();
  // The tiles of `halo_convolution` have no strips, and a small deep product would lose split-K.
  return always_divides(height, extents.rbegin()[1]) && always_divides(8, extents.back()) &&
         always_at_most(run == depth ? 16 : 40, run) &&
         nominal(element_count(extents)) >= (always_at_most(depth, 256) ? 1 << 16 : 1 << 20);
}

class Strips {
 public:
  Strips(Graph &graph, const Node &reduce) : graph_(graph), reduce_(reduce) {}

  // Whether the terms are maps of one element each of a contraction, and of what is made before it,
  // and each `height` of them in a row are a strip.
  bool match(const Access &terms, const Target &target) {
    std::vector<Read> reads = accesses_of(graph_, terms.value(), terms.indices());
    std::erase_if(reads, [&](const Read &read) {
      return class_of(graph_[read.value].op) == OpClass::source;
    });
    const auto last = std::ranges::max_element(reads, {}, &Read::value);
    if (last == reads.end() || std::ranges::count(reads, last->value, &Read::value) > 1 ||
        !has_strips(graph_, graph_[last->value], target)) {
      return false;
    }
    const Node &contraction = graph_[last->value];
    const auto inverse = invert(last->indices, shape_, contraction.shape);
    if (!inverse) {
      return false;
    }
    strips_ = strips_of(contraction, height);
    strips_.indices = substitute(*inverse, strips_.indices);

    short_.back() = short_.back() / height;
    Indices first = axes_of(short_);
    first.back() = first.back() * height;
    Indices each = first;
    each.back() = each.back() + Dim::axis(reduce_.rank() + 1, height);
    const auto rows_of = [&](const Indices &term) {
      const Indices element = substitute(last->indices, term);
      const Shape &shape = contraction.shape;
      return contraction.op == Op::matmul ? element
                                          : Indices{flatten({element.begin(), element.end() - 1},
                                                            {shape.begin(), shape.end() - 1}),
                                                    element.back()};
    };
    places_ = rows_of(first);
    Indices expected = places_;
    Dim &row = places_.rbegin()[1];
    expected.rbegin()[1] = row + Dim::axis(reduce_.rank() + 1, height);
    const bool is_whole = always_divides(height, row);
    row = row / height;
    return is_whole && rows_of(each) == expected;
  }

  Value sum(const Access &terms) { return total(strip_sums(widened(terms))); }

  // Chan's formula, from the sums of each strip's elements and of their squares. Of numbers with 16
  // bits those are all but exact, so their difference errs less than the numbers' own rounding.
  Value sum_of_squares(const Access &x, const Access &centre) {
    const Value elements = widened(x);
    const Value sums = strip_sums(elements);
    const Value squares = strip_sums(
        graph_.add(Op::multiply, {elements, elements}, {{"partial", Dim(1)}}, reduce_.layer));
    const Value within =
        map(Op::subtract, squares, map(Op::multiply, sums, times(sums, 1.0 / height)));
    const Value centres = reindex(graph_, centre.value(), short_, centre.indices());
    const Value offsets = map(Op::subtract, sums, times(centres, height));
    return map(Op::add, total(with_number(graph_, Op::maximum, within, 0)),
               times(total(map(Op::multiply, offsets, offsets)), 1.0 / height));
  }

 private:
  Value map(Op op, Value left, Value right) {
    return graph_.add(op, {left, right}, {}, reduce_.layer);
  }

  Value times(Value value, double number) {
    return with_number(graph_, Op::multiply, value, number);
  }

  Value total(Value terms) { return reduced(graph_, terms, "add", reduce_.layer); }

  Value widened(const Access &terms) {
    const Value view = reindex(graph_, terms.value(), strips_.extents,
                               substitute(terms.indices(), strips_.indices));
    return cast(graph_, view, ElementType::f32, reduce_.layer);
  }

  Value strip_sums(Value terms) {
    const Attributes attributes = {{"combine", "add"}, {"strip", Dim(1)}};
    const Value sums = graph_.add(Op::reduce, {terms}, attributes, reduce_.layer);
    return reindex(graph_, sums, short_, places_);
  }

  Graph &graph_;
  const Node &reduce_;
  Shape shape_ = graph_[reduce_.operands[0]].shape;
  Shape short_ = shape_;  // with a term for each strip
  Loops strips_;          // which term each element of a strip is
  Indices places_;        // which strip each of the fewer terms is
};

}  // namespace

std::optional<Value> by_strips(Graph &graph, const Node &reduce, const Machine &machine) {
  constexpr double shortest = 256;
  const Dim length = graph[reduce.operands[0]].shape.back();
  if (reduce.attributes != Attributes{{"combine", "add"}} || !always_divides(height, length) ||
      nominal(length) < shortest || (reduce.type != ElementType::f32 && !is_half(reduce.type))) {
    return std::nullopt;
  }
  const Access term(graph, reduce.operands[0]);
  if (Strips strips(graph, reduce); strips.match(term, machine.target)) {
    return as_result(graph, strips.sum(term), reduce);
  }
  // A variance's terms wait for the mean.
  if (reduce.type != ElementType::f32 || !term.is(Op::multiply) ||
      term.operand(0) != term.operand(1) || !term.operand(0).is(Op::subtract)) {
    return std::nullopt;
  }
  const Access x = term.operand(0).operand(0);
  const Access centre = term.operand(0).operand(1);
  const bool has_16_bits = is_half(stored_type(machine.target.precision)) ||
                           (x.is(Op::cast) && is_half(x.operand(0).node().type));
  Strips strips(graph, reduce);
  return has_16_bits && !varies_along(centre.indices(), reduce.rank()) &&
                 strips.match(x, machine.target)
             ? std::optional(strips.sum_of_squares(x, centre))
             : std::nullopt;
}

bool takes_strip_sums(const Graph &graph, const FusedGroup &contraction, const FusedGroup &sums,
                      const Machine &machine) {
  const Node &leader = graph[contraction.anchor.value()];
  const auto fits = [&](Value output) {
    return is_strip_sum(graph[output]) &&
           graph[graph[output].operands[0]].shape == strips_of(leader, height).extents;
  };
  return has_strips(graph, leader, machine.target) && std::ranges::all_of(sums.outputs, fits);
}

}  // namespace frit::cuda
