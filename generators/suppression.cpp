#include "generators/axes.h"

namespace frit {

// On words with a bit for each of 32 elements. "victims" has the later ones that an element rules
// out. Only "kept" goes through the elements in turn.
class Suppress : public Halide::Generator<Suppress> {
 public:
  GeneratorParam<int> count{"count", 1};
  Input<Func> candidates{"candidates"};
  Input<Func> conflicts{"conflicts"};
  Output<Func> result{"result"};

  void generate() {
    constexpr int bits = 32;
    const int words = (count + bits - 1) / bits;
    const int rows = candidates.dimensions() - 1;
    const auto place = [&](const Expr &word, const Expr &bit) {
      return Halide::min(word * bits + bit, count - 1);
    };
    const auto at_bit = [](const Expr &flag, const Expr &bit) {
      return select(flag, Expr(1U) << Halide::cast<uint32_t>(bit), Expr(0U));
    };
    const auto has_bit = [&](const Expr &flags, const Expr &bit) {
      return (flags >> Halide::cast<uint32_t>(bit) & 1) != 0;
    };

    const Var word("word");
    const RDom each(0, bits);
    Func entrants("entrants");
    entrants(over({word}, rows)) = Expr(0U);
    entrants(word, _) = entrants(word, _) | at_bit(candidates(place(word, each), _), each);

    const Var own_bit("own_bit");
    const Var own_word("own_word");
    Func victims("victims");
    victims(over({own_bit, own_word, word}, rows)) = Expr(0U);
    RDom later(0, bits);
    later.where(own_word <= word && word * bits + later < count);
    later.where(has_bit(entrants(word, _), later));
    const Expr is_victim = own_word * bits + own_bit < word * bits + later &&
                           conflicts(place(own_word, own_bit), place(word, later), _);
    victims(own_bit, own_word, word, _) =
        victims(own_bit, own_word, word, _) | at_bit(is_victim, later);

    Func kept("kept");
    kept(over({word}, rows)) = entrants(word, _);
    RDom turn(0, words, 0, bits, 0, words);
    turn.where(turn.x >= turn.z);
    kept(turn.x, _) = kept(turn.x, _) & ~select(has_bit(kept(turn.z, _), turn.y),
                                                victims(turn.y, turn.z, turn.x, _), Expr(0U));

    const Var index("index");
    result(index, _) = has_bit(kept(index / bits, _), index % bits);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Suppress, suppress)
