#include "generators/strict.h"

namespace frit {
namespace {

using Halide::Int;

// A signed integer of 32 or 64 bits that is ordered as `x` is, with NaN last and -0 equal to 0.
Expr key_of(const Expr &x) {
  const Halide::Type type = Int(std::max(x.type().bits(), 32));
  if (x.type().is_float()) {
    const auto as_integer = [&](const Expr &real) { return Halide::reinterpret(type, real); };
    const Expr size = as_integer(x) & type.max();
    return select(size > as_integer(x.type().max()), type.max(), as_integer(x) < 0, -size, size);
  }
  const bool needs_top_bit = x.type().is_uint() && x.type().bits() == type.bits();
  return needs_top_bit ? Halide::reinterpret(type, x) ^ type.min() : Halide::cast(type, x);
}

// The least count, from 1 on, of doublings that reach `length`.
Expr levels_for(const Expr &length) {
  // Of a signed quotient, Halide would scale these powers of two until they overflowed.
  const Expr size = Halide::cast<uint32_t>(length);
  Expr levels = 1;
  for (int level = 1; level < 31; ++level) {
    levels += Halide::cast<int>(size > (1 << level));
  }
  return levels;
}

}  // namespace

// A bitonic network, in the result's own memory. Every comparison puts the lesser word first, so
// one that reaches past the row can be left out, and any length will do. A word is a position, with
// its key above it if that fits. No two are equal, which makes the sort stable.
class Argsort : public Halide::Generator<Argsort> {
 public:
  GeneratorParam<bool> descending{"descending", false};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    result(over({Var("index")}, x.dimensions() - 1)) = Halide::undef<int64_t>();

    // Level k has k + 1 steps, whose distances halve. Its first mirrors each run instead.
    const Var step("step");
    const Expr level = Halide::cast<int>(Halide::sqrt(8.0F * step + 2) - 1) / 2;
    const Expr halvings = step - level * (level + 1) / 2;
    const Expr distance = Expr(1) << Halide::cast<uint32_t>(level - halvings);
    Func network("network");
    network(step) = {distance, select(halvings == 0, 2 * distance - 1, distance)};

    const Expr levels = levels_for(length);
    const Expr steps = levels * (levels + 1) / 2;
    RDom pair(0, Expr(1) << Halide::cast<uint32_t>(levels - 1), 0, steps);
    const Expr first = pair.x + (pair.x & -network(pair.y)[0]);
    pair.where(first < length);
    const Expr partner = first ^ network(pair.y)[1];
    const Expr low = inside(first);
    const Expr high = inside(select(partner < length, partner, first));

    const Expr left = select(pair.y < 1, word_at(low), Halide::likely(result(low, _)));
    const Expr right = select(pair.y < 1, word_at(high), Halide::likely(result(high, _)));
    const Expr stays = precedes(left, right);
    const Expr kept = select(pair.y == steps - 1, Expr(int64_t{0xffffffff}), Expr(int64_t{-1}));
    result(Halide::scatter(low, high), _) =
        Halide::gather(select(stays, left, right) & kept, select(stays, right, left) & kept);
  }

 private:
  bool has_keys_in_words() const { return x.type().bits() <= 32; }

  Expr inside(const Expr &position) const {
    return Halide::unsafe_promise_clamped(Halide::cast<int>(position), 0, length - 1);
  }

  Expr key_at(const Expr &position) const {
    const Expr key = key_of(x(position, _));
    return descending ? ~key : key;
  }

  Expr word_at(const Expr &position) const {
    const Expr word = Halide::cast<int64_t>(position);
    return has_keys_in_words() ? Halide::cast<int64_t>(key_at(position)) << 32 | word : word;
  }

  Expr precedes(const Expr &left, const Expr &right) const {
    if (has_keys_in_words()) {
      return left < right;
    }
    const Expr left_key = key_at(inside(left));
    const Expr right_key = key_at(inside(right));
    return left_key < right_key || (left_key == right_key && left < right);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Argsort, argsort)
