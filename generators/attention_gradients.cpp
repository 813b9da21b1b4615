// The layers of attention's backward pass. A strip of queries meets one block of keys at a time,
// and makes that block's scores again, so no more of them ever exist.
//
// Inner Funcs are over (query of the strip, key of the block or d, block, strip, _). For the
// gradients of keys and values, the "queries" here are attention's keys.

#include <cfloat>
#include <cmath>

#include "generators/arithmetic.h"
#include "generators/strict.h"

namespace frit {

template <typename Layer>
class ScoreLayer : public Halide::Generator<Layer> {
 public:
  Halide::GeneratorParam<int> strip{"strip", 1};
  Halide::GeneratorParam<int> key_block{"key_block", 1};
  Halide::GeneratorParam<double> scale{"scale", 1};
  Halide::GeneratorParam<int> causal{"causal", 0};
  Halide::GeneratorInput<Func> q{"q"};
  Halide::GeneratorInput<Func> k{"k"};
  Halide::GeneratorInput<Func> mask{"mask"};  // mask(key, query, _)
  Halide::GeneratorInput<int> query_count{"query_count"};
  Halide::GeneratorInput<int> key_count{"key_count"};
  Halide::GeneratorInput<int> depth{"depth"};

 protected:
  std::vector<Var> batched(std::vector<Var> inner) const {
    return over(std::move(inner), q.dimensions() - 2);
  }

  Expr query() const { return strip_ * strip.value() + query_; }
  Expr key() const { return block_ * key_block.value() + key_; }

  // Has the role `role` over (key, query, _).
  Expr at_score(const std::string &role, const Func &operand) const {
    Func whole(role);
    whole(key_, query_, _) = operand(key_, query_, _);
    return whole(within(key(), key_count), within(query(), query_count), _);
  }

  // Has the role `role` over whole matrices, and "block" over (d, key, block, _).
  Func by_blocks(const std::string &role, const Func &matrix) const {
    Func whole(role);
    whole(d_, key_, _) = matrix(d_, within(key_, key_count), _);
    Func block("block");
    block(d_, key_, block_, _) = whole(d_, key(), _);
    return block;
  }

  Expr product(const std::string &prefix, const Func &left, const Func &right,
               const Expr &length) const {
    Func rows(prefix + "rows");
    rows(d_, query_, _) = left(d_, within(query_, query_count), _);
    Func across("across");
    across(query_, d_, strip_, _) = rows(d_, query(), _);
    const Func columns = by_blocks(prefix + "columns", right);

    const RDom step(0, length);
    const std::vector<Var> axes = batched({query_, key_, block_, strip_});
    Func dot(prefix + "dot");
    dot(axes) = 0.0F;
    dot(axes) =
        multiply_add(dot(axes), across(query_, step, strip_, _), columns(step, key_, block_, _));
    return optimization_barrier(dot(axes));
  }

  Expr score() const {
    const Expr dot = product("", q, k, depth);
    return strict::add(strict::multiply(dot, static_cast<float>(scale.value())),
                       at_score("masks", mask));
  }

  // The Func "tile": `value` where the key exists and is seen.
  Func tile_of(const Expr &value, float hidden) const {
    Expr is_seen = key() < key_count;
    if (causal.value() != 0) {
      is_seen = is_seen && (causal.value() > 0 ? key() <= query() : key() >= query());
    }
    Func tile("tile");
    tile(query_, key_, block_, strip_, _) = frit::apply(Op::select, {is_seen, value, hidden});
    return tile;
  }

  RDom seen_blocks() const {
    const int keys = key_block.value();
    RDom block(0, (key_count + keys - 1) / keys);
    // From a condition that it can read, Halide would derive varying bounds for the strip.
    if (causal.value() > 0) {
      block.where(optimization_barrier(block * keys < (strip_ + 1) * strip.value()));
    } else if (causal.value() < 0) {
      block.where(optimization_barrier((block + 1) * keys > strip_ * strip.value()));
    }
    return block;
  }

  // The element [d, query] of the result.
  Expr finish(const Expr &value) const {
    Func finished("finished");
    finished(query_, d_, strip_, _) = value;
    return finished(query_ % strip.value(), d_, query_ / strip.value(), _);
  }

  Var query_{"query_in_strip"};
  Var key_{"key"};
  Var d_{"d"};
  Var block_{"block_index"};
  Var strip_{"strip_index"};
};

class AttentionLevel : public ScoreLayer<AttentionLevel> {
 public:
  Output<Func> result{"result"};

  void generate() {
    const Func scores = tile_of(score(), -HUGE_VALF);
    const RDom step(0, key_block.value());
    const std::vector<Var> per_block = batched({query_, block_, strip_});
    const auto exp_below = [](const Expr &peak, const Expr &value) {
      return frit::apply(Op::exp, {strict::subtract(value, peak)});
    };

    // Never -inf, so that a masked score's weight is 0 even when all are masked.
    Func peak("peak");
    peak(per_block) = -FLT_MAX;
    peak(per_block) = strict::greater(scores(query_, step, block_, strip_, _), peak(per_block));
    Func total("total");
    total(per_block) = 0.0F;
    total(per_block) = strict::add(
        total(per_block), exp_below(peak(per_block), scores(query_, step, block_, strip_, _)));

    const RDom block = seen_blocks();
    const std::vector<Var> per_query = batched({query_, strip_});
    Func merged("merged");
    merged(per_query) = Tuple(-FLT_MAX, 0.0F);
    const Tuple old = merged(per_query);
    const Expr next = peak(query_, block, strip_, _);
    const Expr highest = strict::greater(next, old[0]);
    merged(per_query) = Tuple(
        highest,
        strict::add(strict::multiply(old[1], exp_below(highest, old[0])),
                    strict::multiply(total(query_, block, strip_, _), exp_below(highest, next))));
    const Tuple last = merged(query_, strip_, _);
    result(d_, query_, _) = finish(strict::add(last[0], frit::apply(Op::log, {last[1]})));
  }
};

class AttentionGradient : public ScoreLayer<AttentionGradient> {
 public:
  GeneratorParam<bool> is_gated{"is_gated", false};  // if not, `a`, `b` and `offset` are not read
  Input<Func> v{"v"};
  Input<Func> level{"level"};
  Input<Func> factor{"factor"};
  Input<Func> a{"a"};
  Input<Func> b{"b"};
  Input<Func> offset{"offset"};
  Input<int> width{"width"};
  Input<int> gate_depth{"gate_depth"};
  Output<Func> result{"result"};

  void generate() {
    const Expr exponent = strict::subtract(score(), at_score("levels", level));
    Expr gain = at_score("factors", factor);
    if (is_gated) {
      gain = strict::subtract(strict::multiply(gain, product("gate_", a, b, gate_depth)),
                              at_score("offsets", offset));
    }
    const Func weights = tile_of(strict::multiply(frit::apply(Op::exp, {exponent}), gain), 0.0F);

    const RDom step(0, key_block.value());
    const std::vector<Var> axes = batched({query_, d_, block_, strip_});
    Func sum("block_sum");
    sum(axes) = 0.0F;
    sum(axes) = multiply_add(sum(axes), weights(query_, step, block_, strip_, _),
                             by_blocks("values", v)(within(d_, width), step, block_, _));

    const RDom block = seen_blocks();
    Func merged("merged");
    merged(batched({query_, d_, strip_})) = 0.0F;
    merged(query_, d_, strip_, _) = strict::add(
        merged(query_, d_, strip_, _), optimization_barrier(sum(query_, d_, block, strip_, _)));
    result(d_, query_, _) = finish(merged(query_, d_, strip_, _));
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::AttentionLevel, attention_level)
HALIDE_REGISTER_GENERATOR(frit::AttentionGradient, attention_gradient)
