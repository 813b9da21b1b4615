#include "codegen/cpu/intrinsics.h"

#include <bit>
#include <cmath>
#include <ranges>

#include "codegen/pipeline.h"
#include "generators/arithmetic.h"
#include "generators/contraction.h"
#include "generators/maths.h"
#include "generators/strict.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::reinterpret;

const char *const hidden_zero = "hidden_zero";

Expr spread(const Expr &scalar, int lanes) {
  return lanes == 1 ? scalar : ir::Broadcast::make(scalar, lanes);
}

// `rare` is evaluated only if `condition` holds in some lane.
Expr if_any(const Expr &condition, const Expr &rare, const Expr &usual) {
  const Expr any = condition.type().is_scalar()
                       ? condition
                       : ir::VectorReduce::make(ir::VectorReduce::Or, condition, 1);
  return ir::Call::make(usual.type(), ir::Call::if_then_else,
                        {spread(any, usual.type().lanes()), rare, usual}, ir::Call::PureIntrinsic);
}

Expr trigonometric(const char *name, const Expr &x, const Expr &reduced) {
  const Expr is_large = !strict::at_most(strict::magnitude(x), like(x, maths::largest_angle));
  const Expr library = ir::Call::make(x.type(), name, {x}, ir::Call::PureExtern);
  return if_any(is_large, Halide::select(is_large, library, reduced), reduced);
}

Expr narrow_bf16(const Expr &x) {
  const Expr bits = strict::bits(x);
  const Expr rounded = (bits + ((bits >> 16) & 1) + 0x7fff) >> 16;
  return Halide::cast(Halide::UInt(16, x.type().lanes()),
                      Halide::select(strict::is_nan(x), like(bits, 0x7fc0), rounded));
}

Expr widen_bf16(const Expr &bits) {
  const int lanes = bits.type().lanes();
  return reinterpret(Halide::Float(32, lanes), Halide::cast(Halide::UInt(32, lanes), bits) << 16);
}

Expr settle(const Expr &x) {
  if (!x.type().is_float()) {
    return x;
  }
  const Expr zero = ir::Variable::make(Halide::Float(32), hidden_zero);
  return strict::add(x, spread(Halide::cast(x.type().element_of(), zero), x.type().lanes()));
}

// Halide makes these two casts fast-math.
Expr narrow_f16(const Expr &x) {
  return strict::bits(Halide::cast(Halide::Float(16, x.type().lanes()), settle(x)));
}

Expr widen_f16(const Expr &bits) {
  const int lanes = bits.type().lanes();
  return settle(
      Halide::cast(Halide::Float(32, lanes), reinterpret(Halide::Float(16, lanes), bits)));
}

Expr widen_f8e5m2(const Expr &bits) {
  return widen_f16(Halide::cast(bits.type().widen(), bits) << 8);
}

Expr widen_f8e4m3(const Expr &bits) {
  const Expr word = Halide::cast(bits.type().widen(), bits);
  const Expr size = word & 0x7f;
  const Expr small =
      widen_f16((word & 0x80) << 8 | Halide::select(size == 0x7f, like(word, 0x7e00), size << 7));
  return strict::multiply(small, like(small, 256));
}

// A subnormal result is rounded by adding a number whose last place is its own.
Expr narrow_fp8(const Expr &x, ElementType type) {
  const auto [fraction_bits, bias, largest, has_infinity] = format_of(type);
  const int dropped = 23 - fraction_bits;
  const Expr size = strict::magnitude(x);
  const Expr bits = strict::bits(size);
  const Expr normal = ((bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped) -
                      ((127 - bias) << fraction_bits);
  const Expr subnormal =
      strict::bits(strict::add(size, like(size, std::ldexp(1, dropped + 1 - bias))));
  const Expr code =
      Halide::select(strict::less(size, like(size, std::ldexp(1, 1 - bias))), subnormal,
                     strict::is_nan(x), like(bits, 0x7f), bits == 0x7f800000,
                     like(bits, largest + (has_infinity ? 1 : 0)), Halide::min(normal, largest));
  return Halide::cast(Halide::UInt(8, x.type().lanes()), code | (strict::bits(x) >> 24 & 0x80));
}

Expr check(const Expr &is_valid, const Expr &fault) {
  const Expr word = ir::Variable::make(Halide::type_of<int32_t *>(), fault_word);
  const Expr number = static_cast<int>(ir::as_const_int(fault).value());
  const Expr report =
      ir::Call::make(Halide::Int(32), "frit_report_fault", {word, number}, ir::Call::Extern);
  return spread(if_any(!is_valid, report, 0), is_valid.type().lanes());
}

// Where the parts are neighbours in memory, LLVM makes one load of them.
Expr word(const std::vector<Expr> &parts) {
  const Halide::Type type = Halide::UInt(32, parts[0].type().lanes());
  if (type.is_vector()) {
    return reinterpret(type, ir::Shuffle::make_interleave(parts));
  }
  Expr whole = like(Halide::cast(type, parts[0]), 0);
  for (int index = 0; index < std::ssize(parts); ++index) {
    whole = whole | Halide::cast(type, parts[index]) << (index * parts[0].type().bits());
  }
  return whole;
}

// Of pairs of bf16, in the form that Halide selects the instruction for.
Expr dot_words(const Expr &sum, const Expr &left, const Expr &right) {
  const int lanes = sum.type().lanes();
  const auto widened = [&](const Expr &pairs) {
    return ir::Cast::make(Halide::Float(32, 2 * lanes),
                          reinterpret(Halide::BFloat(16, 2 * lanes), pairs));
  };
  return sum + ir::VectorReduce::make(ir::VectorReduce::Add, widened(left) * widened(right), lanes);
}

// As rounds of shuffles of two vectors each. Of one wide shuffle, LLVM makes three times as many.
Expr interleave(std::vector<Expr> vectors) {
  const size_t count = vectors.size();
  const int lanes = vectors[0].type().lanes();
  std::vector<std::pair<std::string, Expr>> lets;
  for (size_t done = 1; done < count; done *= 2) {
    std::vector<Expr> named;
    for (const Expr &vector : vectors) {
      lets.emplace_back(ir::unique_name('v'), vector);
      named.push_back(ir::Variable::make(vector.type(), lets.back().first));
    }
    for (size_t index = 0; index < count; ++index) {
      std::vector<int> picks;
      for (int lane = 0; lane < lanes; ++lane) {
        picks.push_back(lane % 2 * lanes + lane / 2 + (index % 2 == 0 ? 0 : lanes / 2));
      }
      vectors[index] = ir::Shuffle::make({named[index / 2], named[(index + count) / 2]}, picks);
    }
  }
  Expr result = ir::Shuffle::make_concat(vectors);
  for (const auto &[name, value] : lets | std::views::reverse) {
    result = ir::Let::make(name, value, result);
  }
  return result;
}

Expr fetching(Expr value, const Expr &other) {
  class Search : public ir::IRVisitor {
    using IRVisitor::visit;
    void visit(const ir::Load *op) override { found = op; }
    void visit(const ir::Let * /*op*/) override {}

   public:
    const ir::Load *found = nullptr;
  } search;
  other.accept(&search);
  const auto *ramp = search.found == nullptr ? nullptr : search.found->index.as<ir::Ramp>();
  if (ramp == nullptr || ramp->base.type().is_vector()) {
    return value;
  }
  const ir::Load &load = *search.found;
  const int line = cache_line_bytes / load.type.bytes();
  if (load.alignment.modulus % line == 0 && load.alignment.remainder % line != 0) {
    return value;  // the vector at the line's start asks for it
  }
  return ir::Call::make(value.type(), ir::Call::return_second,
                        {prefetch(load.name, load.type, ramp->base), value}, ir::Call::Intrinsic);
}

class Expander : public ir::IRMutator {
  using IRMutator::visit;

  // Without AVX-512, LLVM packs and unpacks the masks of several vectors to join them by "or" or
  // "not". It joins nested selects a vector at a time. The test for NaN of a maximum goes outside,
  // so that the rest is one instruction.
  Expr visit(const ir::Select *op) override {
    const auto *either = op->condition.as<ir::Or>();
    if (either != nullptr && op->true_value.as<ir::Variable>() != nullptr) {
      const bool swaps = either->b.as<ir::Not>() != nullptr;
      const Expr rest =
          ir::Select::make(swaps ? either->a : either->b, op->true_value, op->false_value);
      return mutate(ir::Select::make(swaps ? either->b : either->a, op->true_value, rest));
    }
    if (const auto *negated = op->condition.as<ir::Not>()) {
      return mutate(ir::Select::make(negated->a, op->false_value, op->true_value));
    }
    return IRMutator::visit(op);
  }

  Expr visit(const ir::Shuffle *op) override {
    const size_t count = op->vectors.size();
    if (!op->is_interleave() || count < 8 || !std::has_single_bit(count) ||
        op->vectors[0].type().lanes() % 2 != 0) {
      return IRMutator::visit(op);
    }
    return interleave(mutate(op->vectors));
  }

  Expr visit(const ir::Call *op) override {
    if (op->name == intrinsic::fetching) {
      return fetching(mutate(op->args[0]), op->args[1]);
    }
    if (op->name == intrinsic::check) {
      return check(mutate(op->args[0]), op->args[1]);
    }
    if (op->name == intrinsic::word) {
      return word(mutate(op->args));
    }
    if (op->name == intrinsic::dot_words) {
      return dot_words(mutate(op->args[0]), mutate(op->args[1]), mutate(op->args[2]));
    }
    const auto expansion = expansions_.find(op->name);
    if (expansion == expansions_.end()) {
      return IRMutator::visit(op);
    }
    const Expr argument = mutate(op->args[0]);
    const std::string name = ir::unique_name('x');
    const Expr body = expansion->second(ir::Variable::make(argument.type(), name));
    return ir::Let::make(name, argument, ir::common_subexpression_elimination(body));
  }

  const std::map<std::string, std::function<Expr(const Expr &)>> expansions_ = {
      {"expf", maths::exp},
      {"logf", maths::log},
      {"erff", maths::erf},
      {"tanhf", maths::tanh},
      {"sinf", [](const Expr &x) { return trigonometric("sinf", x, maths::sin(x)); }},
      {"cosf", [](const Expr &x) { return trigonometric("cosf", x, maths::cos(x)); }},
      {intrinsic::settle, settle},
      {intrinsic::widen(ElementType::f16), widen_f16},
      {intrinsic::widen(ElementType::bf16), widen_bf16},
      {intrinsic::widen(ElementType::f8e4m3), widen_f8e4m3},
      {intrinsic::widen(ElementType::f8e5m2), widen_f8e5m2},
      {intrinsic::narrow(ElementType::f16), narrow_f16},
      {intrinsic::narrow(ElementType::bf16), narrow_bf16},
      {intrinsic::narrow(ElementType::f8e4m3),
       [](const Expr &x) { return narrow_fp8(x, ElementType::f8e4m3); }},
      {intrinsic::narrow(ElementType::f8e5m2),
       [](const Expr &x) { return narrow_fp8(x, ElementType::f8e5m2); }},
  };
};

}  // namespace

Expr address_of(const std::string &buffer, Halide::Type type, const Expr &index) {
  const Expr start = reinterpret<uint64_t>(ir::Variable::make(Halide::Handle(), buffer));
  return reinterpret(Halide::Handle(), start + Halide::cast<uint64_t>(index) * type.bytes());
}

Expr prefetch(const std::string &buffer, Halide::Type type, const Expr &index) {
  // Halide's own prefetch is for data that is used once. This one is a read, of data, to be kept in
  // the second cache.
  return ir::Call::make(Halide::Int(32), "llvm.prefetch.p0",
                        {address_of(buffer, type, index), 0, 2, 1}, ir::Call::Extern);
}

ir::Stmt expand_intrinsics(const ir::Stmt &statement) {
  // Adding -0 changes nothing. The fault word is 0 in any call whose result counts, and the
  // compiler cannot know that.
  const Expr zero = ir::Load::make(Halide::Float(32), fault_word, 0, {}, {}, ir::const_true(), {});
  return ir::LetStmt::make(hidden_zero, strict::negate(zero), Expander().mutate(statement));
}

}  // namespace frit
