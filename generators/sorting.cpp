#include <bit>

#include "generators/sort_key.h"

namespace frit {
namespace {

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

// A bitonic network over each segment's "words". Every comparison puts the lesser word first, so
// one that reaches past the end can be left out, and any length will do. A word is a position, with
// its key above it if that fits. No two are equal, which makes the sort stable.
class Argsort : public Halide::Generator<Argsort> {
 public:
  GeneratorParam<bool> descending{"descending", false};
  GeneratorParam<int> segment{"segment", 0};  // with 0, a row is one
  GeneratorParam<bool> merges{"merges", false};
  // For floats of 16 bits, whose keys leave room for a place within a segment of up to 8,192.
  GeneratorParam<bool> narrow{"narrow", false};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    const Expr piece = segment == 0 ? Expr(0) : index / segment;
    const Expr place = segment == 0 ? Expr(index) : index % segment;
    const auto position_in = [&](const Expr &word) {
      return narrow ? index - place + (word & place_mask) : word & Expr(int64_t{0xffffffff});
    };
    result(index, _) = Halide::cast<int64_t>(merges ? merged(index)
                                                    : position_in(sorted_words()(place, piece, _)));
  }

 private:
  static constexpr int place_mask = 8191;

  bool has_keys_in_words() const { return x.type().bits() <= 32; }

  Func sorted_words() const {
    const Var index("index");
    const Var piece("piece");
    const Expr size = segment == 0 ? Expr(length) : Expr(segment.value());
    const Expr start = segment == 0 ? Expr(0) : piece * segment;
    Func words("words");
    const Expr position = within(start + index, length);
    words(over({index, piece}, x.dimensions() - 1)) =
        narrow ? (key_at(position) & ~place_mask) | index : word_at(position);

    // Level k has k + 1 steps, whose distances halve. Its first mirrors each run instead.
    const Var step("step");
    const Expr level = Halide::cast<int>(Halide::sqrt(8.0F * step + 2) - 1) / 2;
    const Expr halvings = step - level * (level + 1) / 2;
    const Expr distance = Expr(1) << Halide::cast<uint32_t>(level - halvings);
    Func network("network");  // the bits in which the positions of a pair differ
    network(step) = select(halvings == 0, 2 * distance - 1, distance);

    const Expr levels = levels_for(size);
    RDom pair(0, Expr(1) << Halide::cast<uint32_t>(levels - 1), 0, levels * (levels + 1) / 2);
    const Expr flips = network(pair.y);
    // Of a sum, the simplifier would drop the promise below, which bounds inference needs.
    const Expr first = 2 * pair.x - (pair.x & ((flips & ~(flips >> 1)) - 1));
    const Expr partner = first ^ flips;
    pair.where(partner < Halide::min(size, length - start));
    const Expr low = Halide::unsafe_promise_clamped(first, 0, size - 1);
    const Expr high = Halide::unsafe_promise_clamped(partner, 0, size - 1);
    const Expr left = words(low, piece, _);
    const Expr right = words(high, piece, _);
    const Expr stays = precedes(left, right);
    words(Halide::scatter(low, high), piece, _) =
        Halide::gather(select(stays, left, right), select(stays, right, left));
    return words;
  }

  // The merge path: a binary search for how many of the elements before `index` come from the first
  // half ("taken"). Of equal keys, that half's go first.
  Expr merged(const Var &index) const {
    const int half = segment / 2;
    const Expr first = index / segment * segment;
    const Expr second = Halide::min(first, length - half) + half;
    const Expr first_count = second - first;
    const Expr second_count = Halide::min(length - second, half);
    const Expr rank = index - first;
    const auto is_next = [&](const Expr &from_first, const Expr &from_second) {
      const auto key = [&](const Expr &position) {
        return key_at(Halide::clamp(position, 0, length - 1));
      };
      return from_first < first_count &&
             (from_second >= second_count || key(first + from_first) <= key(second + from_second));
    };
    Func taken("taken");
    taken(over({index}, x.dimensions() - 1)) = 0;
    const RDom step(0, static_cast<int>(std::bit_width<unsigned>(half)));
    const Expr more = taken(index, _) + (half >> step);
    taken(index, _) = select(more <= rank && is_next(more - 1, rank - more), more, taken(index, _));
    const Expr count = taken(index, _);
    return select(is_next(count, rank - count), first + count, second + rank - count);
  }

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
