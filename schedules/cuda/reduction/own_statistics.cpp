#include "schedules/cuda/reduction/own_statistics.h"

#include <algorithm>
#include <limits>

#include "ir/compose.h"
#include "kernel/accesses.h"
#include "passes/access.h"

namespace frit::cuda {
namespace {

bool awaits_longer_rows(const Graph &graph, const Access &centre, const Shape &shape) {
  bool awaits = false;
  for (const auto &[value, indices] : accesses_of(graph, centre.value(), centre.indices())) {
    if (graph[value].op == Op::reduce) {
      if (graph[graph[value].operands[0]].shape == shape) {
        return false;
      }
      awaits = true;
    }
  }
  return awaits;
}

class Parts {
 public:
  Parts(Graph &graph, const Node &reduce, const Access &x, const Access &centre)
      : graph_(graph),
        reduce_(reduce),
        shape_(graph[reduce.operands[0]].shape),
        x_(reindex(graph, x.value(), shape_, x.indices())),
        centre_(reindex(graph, centre.value(), reduce.shape, centre.indices())) {}

  Value sum_of_powers() {
    // So a part of nothing but -inf gives 0.
    constexpr double largest = std::numeric_limits<float>::max();
    const Value peak =
        map(Op::maximum, {map(Op::minimum, {fold("maximum", x_), each(largest)}), each(-largest)});
    return map(Op::multiply, {fold("add", map(Op::exp, {less_own(peak)})),
                              map(Op::exp, {map(Op::subtract, {peak, centre_})})});
  }

  // Chan's formula.
  Value sum_of_squares() {
    const Value length = cast(graph_, iota(graph_, {}, shape_.back()), reduce_.type, reduce_.layer);
    const Value count = broadcast(graph_, length, reduce_.shape);
    const Value mean = map(Op::divide, {fold("add", x_), count});
    const Value between = map(Op::multiply, {square(map(Op::subtract, {mean, centre_})), count});
    const Value is_finite =
        map(Op::less, {map(Op::abs, {mean}), each(std::numeric_limits<double>::infinity())});
    return map(Op::select,
               {is_finite, map(Op::add, {fold("add", square(less_own(mean))), between}), between});
  }

 private:
  Value map(Op op, std::vector<Value> operands) {
    return graph_.add(op, std::move(operands), {}, reduce_.layer);
  }

  Value square(Value value) { return map(Op::multiply, {value, value}); }
  Value each(double value) { return filled(graph_, reduce_.type, reduce_.shape, value); }

  Value fold(const std::string &combine, Value terms) {
    Attributes attributes = reduce_.attributes;
    attributes["combine"] = combine;
    return graph_.add(Op::reduce, {terms}, attributes, reduce_.layer);
  }

  Value less_own(Value statistic) {
    return map(Op::subtract, {x_, reindex(graph_, statistic, shape_, axes_of(reduce_.shape))});
  }

  Graph &graph_;
  const Node &reduce_;
  Shape shape_;
  Value x_;
  Value centre_;
};

}  // namespace

std::optional<Value> about_own_statistic(Graph &graph, const Node &reduce) {
  constexpr int shortest = 64;
  const Shape shape = graph[reduce.operands[0]].shape;
  const Access term(graph, reduce.operands[0]);
  const bool is_square = term.is(Op::multiply) && term.operand(0) == term.operand(1);
  if (reduce.text("combine") != "add" || reduce.type != ElementType::f32 ||
      !always_at_most(shortest, shape.back()) || !(is_square || term.is(Op::exp)) ||
      !term.operand(0).is(Op::subtract)) {
    return std::nullopt;
  }
  const Access centre = term.operand(0).operand(1);
  if (varies_along(centre.indices(), reduce.rank()) || !awaits_longer_rows(graph, centre, shape)) {
    return std::nullopt;
  }
  Parts parts(graph, reduce, term.operand(0).operand(0), centre);
  return is_square ? parts.sum_of_squares() : parts.sum_of_powers();
}

}  // namespace frit::cuda
