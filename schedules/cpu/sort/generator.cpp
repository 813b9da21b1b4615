#include "generators/axes.h"
#include "generators/sort_key.h"

namespace frit {

// An LSD radix sort, which a CPU runs in place of a network for long rows. Each pass is stable: it
// has "counts" of a digit, and from those moves each of the "words" to the next place of its
// digit. A word is a position, with its key above it if that fits.
class RadixArgsort : public Halide::Generator<RadixArgsort> {
 public:
  GeneratorParam<bool> descending{"descending", false};
  GeneratorParam<bool> merges{"merges", false};  // as the op has it, which only saves time
  GeneratorParam<int> digit_bits{"digit_bits", 8};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Expr position = Halide::cast<int64_t>(index_);
    Func words("keyed");
    words(along(index_)) =
        has_keys_in_words() ? Halide::cast<int64_t>(key_at(index_)) << 32 | position : position;
    for (int bit = 0; bit < key_at(0).type().bits(); bit += digit_bits) {
      words = sorted_by_digit(words, bit);
    }
    result(index_, _) = words(index_, _) & Expr(int64_t{0xffffffff});
  }

 private:
  bool has_keys_in_words() const { return x.type().bits() <= 32; }
  std::vector<Var> along(const Var &axis) const { return over({axis}, x.dimensions() - 1); }

  // With its sign flipped, so that its digits are in order.
  Expr key_at(const Expr &position) const {
    const Expr key = key_of(x(position, _));
    return (descending ? ~key : key) ^ key.type().min();
  }

  Expr digit_of(const Expr &word, int bit) const {
    const Expr key =
        has_keys_in_words() ? word : key_at(Halide::clamp(Halide::cast<int>(word), 0, length - 1));
    const Expr digits = Halide::cast<uint64_t>(key) >> (has_keys_in_words() ? 32 + bit : bit);
    const int last = (1 << digit_bits) - 1;
    return Halide::unsafe_promise_clamped(Halide::cast<int>(digits) & last, 0, last);
  }

  Func sorted_by_digit(const Func &words, int bit) const {
    const int radix = 1 << digit_bits;
    const RDom each(0, length);
    const Expr word = words(each, _);
    const Expr digit = digit_of(word, bit);
    Func counts("counts");
    counts(along(index_)) = 0;
    counts(digit, _) += 1;

    // One update can write only one Func, so each digit's next place lies before the words.
    Func moved("words");
    moved(along(index_)) = Halide::undef<int64_t>();
    moved(-radix, _) = Halide::cast<int64_t>(0);
    const RDom later(1, radix - 1);
    moved(later - radix, _) = moved(later - radix - 1, _) + counts(later - 1, _);
    const Expr next = moved(digit - radix, _);
    const Expr place = Halide::unsafe_promise_clamped(Halide::cast<int>(next), 0, length - 1);
    moved(Halide::scatter(digit - radix, place), _) = Halide::gather(next + 1, word);
    return moved;
  }

  Var index_{"index"};
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::RadixArgsort, radix_argsort)
