#include "codegen/cpu/dense_loads.h"

#include <algorithm>
#include <bit>

#include "generators/arithmetic.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

bool is_rising(const Expr &index) {
  const auto *ramp = index.as<ir::Ramp>();
  return ramp != nullptr && ramp->base.type().is_scalar() && ir::is_const_one(ramp->stride);
}

// Drops the clamps, reflections and divisions of ramps from an index, and collects when that
// changes nothing.
class Unclamp : public ir::IRMutator {
 public:
  explicit Unclamp(const ir::Scope<Expr> &vectors) : vectors_(vectors) {}

  const Expr &condition() const { return condition_; }

 private:
  using IRMutator::visit;

  Expr visit(const ir::Variable *op) override {
    const Expr *value = vectors_.find(op->name);
    return value == nullptr ? Expr(op) : mutate(*value);
  }

  // The condition could not see a name that is bound inside the index.
  Expr visit(const ir::Let *op) override {
    return mutate(ir::substitute(op->name, op->value, op->body));
  }

  // Halide has made an intrinsic of a product by a small number.
  Expr visit(const ir::Call *op) override {
    return op->is_intrinsic(ir::Call::widen_right_mul) ? mutate(ir::lower_intrinsic(op))
                                                       : IRMutator::visit(op);
  }

  Expr visit(const ir::Load *op) override { return op; }
  Expr visit(const ir::Min *op) override { return unclamp(op, /*is_upper=*/true); }
  Expr visit(const ir::Max *op) override { return unclamp(op, /*is_upper=*/false); }

  // Most vectors lie between two multiples of a large divisor.
  Expr visit(const ir::Div *op) override { return undivide(op); }
  Expr visit(const ir::Mod *op) override { return undivide(op); }

  template <typename Division>
  Expr undivide(const Division *op) {
    const auto *divisor = op->b.template as<ir::Broadcast>();
    const int lanes = op->type.lanes();
    if (divisor == nullptr || ir::as_const_int(divisor->value).value_or(0) <= lanes) {
      return op;
    }
    const Expr dividend = ir::simplify(mutate(op->a));
    const auto *ramp = dividend.as<ir::Ramp>();
    const bool falls = ramp != nullptr && ir::is_const(ramp->stride, -1);
    if (!falls && !is_rising(dividend)) {
      return op;
    }
    const Expr rest = ramp->base % divisor->value;
    condition_ = condition_ && (falls ? rest >= lanes - 1 : rest + lanes <= divisor->value);
    return std::is_same_v<Division, ir::Div>
               ? ir::Broadcast::make(ramp->base / divisor->value, lanes)
               : ir::Ramp::make(rest, ramp->stride, lanes);
  }

  template <typename Clamp>
  Expr unclamp(const Clamp *op, bool is_upper) {
    if (op->type.is_scalar()) {
      return op;
    }
    Expr index = ir::simplify(mutate(op->a));
    Expr bound = ir::simplify(mutate(op->b));
    if (!is_rising(index)) {
      std::swap(index, bound);
    }
    // The bound is level or falls, so one lane decides.
    const auto *falling = bound.as<ir::Ramp>();
    if (!is_rising(index) || (bound.as<ir::Broadcast>() == nullptr &&
                              (falling == nullptr || !ir::is_negative_const(falling->stride)))) {
      return op;
    }
    const int lane = is_upper ? op->type.lanes() - 1 : 0;
    const Expr margin = ir::extract_lane(bound, lane) - ir::extract_lane(index, lane);
    condition_ = condition_ && (is_upper ? margin >= 0 : margin <= 0);
    return index;
  }

  const ir::Scope<Expr> &vectors_;
  Expr condition_ = ir::const_true();
};

// Consecutive addresses, each held between two bounds. One that is undefined holds none.
struct ClampedRamp {
  Expr start;
  Expr low;
  Expr high;
};

std::optional<ClampedRamp> as_clamped_ramp(const Expr &index, const ir::Scope<Expr> &vectors);

template <typename Binary>
std::optional<ClampedRamp> with_scalar(const Binary *op, const ir::Scope<Expr> &vectors) {
  const bool is_first = !std::is_same_v<Binary, ir::Sub> && op->a.template as<ir::Broadcast>();
  const auto *scalar = (is_first ? op->a : op->b).template as<ir::Broadcast>();
  auto ramp = as_clamped_ramp(is_first ? op->b : op->a, vectors);
  if (!ramp || scalar == nullptr || scalar->value.type().is_vector()) {
    return std::nullopt;
  }
  for (Expr *bound : {&ramp->low, &ramp->high}) {
    *bound = bound->defined() ? Binary::make(*bound, scalar->value) : *bound;
  }
  if constexpr (std::is_same_v<Binary, ir::Min> || std::is_same_v<Binary, ir::Max>) {
    Expr &bound = std::is_same_v<Binary, ir::Min> ? ramp->high : ramp->low;
    bound = bound.defined() ? bound : scalar->value;
  } else {
    ramp->start = Binary::make(ramp->start, scalar->value);
  }
  return ramp;
}

std::optional<ClampedRamp> as_clamped_ramp(const Expr &index, const ir::Scope<Expr> &vectors) {
  if (const auto *variable = index.as<ir::Variable>()) {
    const Expr *value = vectors.find(variable->name);
    return value == nullptr ? std::nullopt : as_clamped_ramp(*value, vectors);
  }
  if (const auto *ramp = index.as<ir::Ramp>(); ramp && ramp->base.type().is_scalar()) {
    return ir::is_const_one(ramp->stride) ? std::optional(ClampedRamp{ramp->base}) : std::nullopt;
  }
  switch (index.node_type()) {
    case ir::IRNodeType::Add:
      return with_scalar(index.as<ir::Add>(), vectors);
    case ir::IRNodeType::Sub:
      return with_scalar(index.as<ir::Sub>(), vectors);
    case ir::IRNodeType::Min:
      return with_scalar(index.as<ir::Min>(), vectors);
    case ir::IRNodeType::Max:
      return with_scalar(index.as<ir::Max>(), vectors);
    default:
      return std::nullopt;
  }
}

Expr lazy_select(const Expr &scalar, const Expr &if_true, const Expr &if_false) {
  const Expr condition = ir::Broadcast::make(scalar, if_true.type().lanes());
  return ir::Call::make(if_true.type(), ir::Call::if_then_else, {condition, if_true, if_false},
                        ir::Call::PureIntrinsic);
}

// It is evaluated only if some lane wants it.
Expr where_wanted(const Expr &is_wanted, const Expr &value) {
  return lazy_select(ir::VectorReduce::make(ir::VectorReduce::Or, is_wanted, 1), value,
                     ir::make_zero(value.type()));
}

// What the first and the last lane tell of a condition that holds on one run of lanes.
struct Coverage {
  Expr all;
  Expr perhaps_some;
};

std::optional<Coverage> coverage_of(const Expr &condition) {
  if (const auto *call = condition.as<ir::Call>(); call && call->name == intrinsic::settle) {
    return coverage_of(call->args[0]);
  }
  if (const auto *both = condition.as<ir::And>()) {
    const auto one = coverage_of(both->a);
    const auto other = coverage_of(both->b);
    return one && other ? std::optional(Coverage{one->all && other->all,
                                                 one->perhaps_some && other->perhaps_some})
                        : std::nullopt;
  }
  const auto *order = condition.as<ir::LE>();
  if (order == nullptr || !((is_rising(order->a) && order->b.as<ir::Broadcast>() != nullptr) ||
                            (is_rising(order->b) && order->a.as<ir::Broadcast>() != nullptr))) {
    return std::nullopt;
  }
  const Expr first = ir::extract_lane(condition, 0);
  const Expr last = ir::extract_lane(condition, condition.type().lanes() - 1);
  return is_rising(order->a) ? Coverage{last, first} : Coverage{first, last};
}

// A load that is masked or never reached may span negative indices. If Halide can see that it
// does, its alias analysis stops with an internal error.
Expr hide_constant_start(const Expr &expression) {
  const auto *load = expression.as<ir::Load>();
  const auto *ramp = load->index.as<ir::Ramp>();
  if (ramp == nullptr || ramp->base.type().is_vector() || !ir::is_const(load->index) ||
      ir::can_prove(Halide::min(ramp->base, ramp->base + ramp->stride * ramp->lanes) >= 0)) {
    return expression;
  }
  const std::string name = ir::unique_name('s');
  const Expr index =
      ir::Ramp::make(ir::Variable::make(ramp->base.type(), name), ramp->stride, ramp->lanes);
  return ir::Let::make(
      name, ramp->base,
      ir::Load::make(load->type, load->name, index, load->image, load->param, load->predicate, {}));
}

// A masked load of the lanes between the bounds. The others repeat an end, which is read only if
// some lane wants it.
Expr load_between(const ir::Load &load, const ClampedRamp &ramp) {
  const int lanes = load.type.lanes();
  const Expr places = ir::Ramp::make(ir::simplify(ramp.start), 1, lanes);
  const auto read = [&](const Expr &index, const Expr &mask) {
    return ir::Load::make(load.type.with_lanes(index.type().lanes()), load.name, index, load.image,
                          load.param, mask, {});
  };
  std::vector<std::pair<Expr, Expr>> ends;
  Expr is_between = load.predicate;
  if (ramp.low.defined()) {
    is_between = is_between && places >= ramp.low;
    ends.emplace_back(ramp.low, load.predicate && places < ramp.low);
  }
  if (ramp.high.defined()) {
    is_between = is_between && places <= ramp.high;
    ends.emplace_back(ramp.high, load.predicate && places > ramp.high);
  }
  Expr result = hide_constant_start(read(places, is_between));
  for (const auto &[end, is_past] : ends) {
    const Expr repeated = ir::Broadcast::make(read(ir::simplify(end), ir::const_true()), lanes);
    result = select(is_past, where_wanted(is_past, repeated), result);
  }
  return result;
}

class Contents : public ir::IRVisitor {
 public:
  explicit Contents(const Expr &expression) { expression.accept(this); }

  bool loads = false;  // a vector of an input
  bool checks = false;
  bool has_floats = false;

  bool only_loads() const { return loads && !checks; }

 private:
  using IRVisitor::visit;

  void visit(const ir::Load *op) override {
    loads = loads || (op->param.defined() && op->type.is_vector());
    IRVisitor::visit(op);
  }
  void visit(const ir::Call *op) override {
    checks = checks || op->name == intrinsic::check;
    has_floats = has_floats || op->is_strict_float_intrinsic();
    IRVisitor::visit(op);
  }
};

class Densify : public ir::IRMutator {
  using IRMutator::visit;

  template <typename Binding>
  auto visit_let(const Binding *op) {
    const bool is_index = op->value.type().is_vector() && op->value.type().is_int();
    const ir::ScopedBinding<Expr> binding(is_index, vectors_, op->name, op->value);
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Let *op) override { return visit_let(op); }
  ir::Stmt visit(const ir::LetStmt *op) override { return visit_let(op); }

  // Of the parts of a concat, most vectors need only one.
  Expr visit(const ir::Select *op) override {
    const auto *uniform = op->condition.as<ir::Broadcast>();
    const Expr condition = mutate(uniform == nullptr ? op->condition : uniform->value);
    if (op->type.is_scalar() || !Contents(op->true_value).only_loads() ||
        !Contents(op->false_value).only_loads()) {
      return IRMutator::visit(op);
    }
    if (condition.type().is_scalar()) {
      return lazy_select(condition, mutate(op->true_value), mutate(op->false_value));
    }
    // A branch on data would be mispredicted.
    if (const Contents tested(condition); tested.loads || tested.has_floats) {
      return IRMutator::visit(op);
    }
    if (const auto coverage = coverage_of(condition)) {
      const std::string name = ir::unique_name('o');
      const Expr others = ir::Variable::make(op->type, name);
      return ir::Let::make(
          name, lazy_select(coverage->all, ir::make_zero(op->type), mutate(op->false_value)),
          lazy_select(coverage->perhaps_some, select(condition, mutate(op->true_value), others),
                      others));
    }
    return select(condition, where_wanted(condition, mutate(op->true_value)),
                  where_wanted(!condition, mutate(op->false_value)));
  }

  // Of a clamp that is the same each time, Halide makes a short load and a shuffle. LLVM would
  // load that in pieces.
  Expr visit(const ir::Shuffle *op) override {
    const auto *load = op->vectors.size() == 1 ? op->vectors[0].as<ir::Load>() : nullptr;
    const int lanes = op->vectors[0].type().lanes();
    if (load == nullptr || !is_rising(load->index) || !ir::is_const_one(load->predicate) ||
        load->type.bits() < 32 || std::has_single_bit<unsigned>(lanes)) {
      return IRMutator::visit(op);
    }
    const auto whole = static_cast<int>(std::bit_ceil<unsigned>(lanes));
    const Expr index = ir::Ramp::make(mutate(load->index.as<ir::Ramp>()->base), 1, whole);
    // The lanes at its ends that are not picked may lie outside the buffer.
    const auto [first, last] = std::ranges::minmax(op->indices);
    const Expr lane = ir::Ramp::make(0, 1, whole);
    const Expr masked = ir::Load::make(load->type.with_lanes(whole), load->name, index, load->image,
                                       load->param, first <= lane && lane <= last, {});
    return ir::Shuffle::make({hide_constant_start(masked)}, op->indices);
  }

  Expr visit(const ir::Load *op) override {
    Expr gather = IRMutator::visit(op);
    if (op->type.is_scalar() || op->index.as<ir::Ramp>() != nullptr) {
      return hide_constant_start(gather);
    }
    Unclamp unclamp(vectors_);
    const Expr index = ir::simplify(unclamp.mutate(op->index));
    if (!ir::is_pure(index)) {
      return gather;
    }
    if (const auto *same = index.as<ir::Broadcast>();
        same != nullptr && same->value.type().is_scalar() && ir::is_const_one(op->predicate)) {
      const Expr element = ir::Load::make(op->type.element_of(), op->name, same->value, op->image,
                                          op->param, ir::const_true(), {});
      return lazy_select(ir::simplify(unclamp.condition()),
                         ir::Broadcast::make(element, op->type.lanes()), gather);
    }
    if (!is_rising(index)) {
      return gather;
    }
    const Expr dense = hide_constant_start(
        ir::Load::make(op->type, op->name, index, op->image, op->param, mutate(op->predicate), {}));
    const auto clamped = as_clamped_ramp(op->index, vectors_);
    return lazy_select(ir::simplify(unclamp.condition()), dense,
                       clamped ? load_between(*gather.as<ir::Load>(), *clamped) : gather);
  }

  ir::Scope<Expr> vectors_;
};

}  // namespace

ir::Stmt densify_clamped_loads(const ir::Stmt &statement) {
  return Densify().mutate(statement);
}

}  // namespace frit
