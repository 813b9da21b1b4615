#include <bit>

#include "generators/arithmetic.h"

namespace frit {

// The "tally" has a count of each value, and after those the row, whose elements become their
// ranks in turn. The lanes of a subgroup take neighbouring ones, and keep in step.
class Cumcount : public Halide::Generator<Cumcount> {
 public:
  GeneratorParam<int> values{"values", 1};
  GeneratorParam<int> subgroup{"subgroup", 1};  // as `FoldOrder` has it
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var slot("slot");
    const Expr element = x(Halide::clamp(slot - values, 0, length - 1), _);
    Func tally("tally");
    tally(slot, _) = select(slot < values, 0, Halide::clamp(element, 0, values - 1));

    const RDom turn(0, (length + subgroup - 1) / subgroup, 0, subgroup);
    const Expr lane = Halide::cast<uint32_t>(turn.y);
    const Expr own = values + turn.x * subgroup + turn.y;
    const Expr value = Halide::unsafe_promise_clamped(after_lanes(Halide::cast<int>(tally(own, _))),
                                                      0, values - 1);
    const Expr equals = equal_lanes(value);
    const Expr rank = after_lanes(tally(value, _)) +
                      Halide::cast(x.type(), Halide::popcount(equals & ((Expr(1U) << lane) - 1)));
    // The last of the equals writes their count.
    const Expr counter = select(equals >> lane == 1, value, own);
    tally(Halide::scatter(counter, own), _) = Halide::gather(rank + 1, rank);

    const Var index("index");
    result(index, _) = tally(values + index, _);
  }

 private:
  Expr exchange(Halide::Type type, const char *name, const std::vector<Expr> &operands) const {
    return Halide::Internal::Call::make(type, name, operands, Halide::Internal::Call::Extern);
  }

  Expr after_lanes(const Expr &value) const {
    return subgroup == 1 ? value : exchange(value.type(), "frit_after_lanes", {value});
  }

  Expr equal_lanes(const Expr &value) const {
    const auto bits = static_cast<int>(std::bit_width<unsigned>(values - 1));
    return subgroup == 1 ? Expr(1U) : exchange(Halide::UInt(32), "frit_equal_lanes", {value, bits});
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Cumcount, cumcount)
