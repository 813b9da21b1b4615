#include "ir/dim.h"

#include <doctest/doctest.h>

#include <random>

#include "ir/error.h"
#include "ir/text.h"

namespace frit {
namespace {

Dim batch() {
  return Dim::symbol("batch", {1, 32});
}

Dim seq() {
  return Dim::symbol("seq", {1, Range::unbounded});
}

TEST_CASE("equal expressions are equal values") {
  CHECK((batch() + 1) * (seq() + 1) == seq() * batch() + batch() + seq() + 1);
  CHECK(batch() * seq() * 384 / (seq() * 32) == batch() * 12);
  CHECK((batch() * seq() + batch()) / (seq() + 1) == batch());
  CHECK(seq() / 2 / 3 == seq() / 6);
  CHECK(ceil_divide(seq() * 4, 4) == seq());
  CHECK(Dim(-7) / 2 == -4);
  CHECK(Dim(386) / 3 == 128);
}

TEST_CASE("ranges decide minima and maxima") {
  CHECK(min(batch(), 32) == batch());
  CHECK(min(batch(), 31) != batch());
  CHECK(min(seq(), Range::unbounded) == seq());
  CHECK(max(batch() * seq(), seq()) == batch() * seq());
  CHECK(max(seq() % 8, 7) == 7);
}

TEST_CASE("a split index cancels when it is rejoined") {
  const Dim row = Dim::axis(0, batch() * seq());
  CHECK(row / seq() * seq() + row % seq() == row);
  CHECK(row / seq() % batch() == row / seq());
  const Dim joined = Dim::axis(0, batch()) * seq() + Dim::axis(1, seq());
  CHECK(joined / seq() == Dim::axis(0, batch()));
  CHECK(joined % seq() == Dim::axis(1, seq()));
  const Dim place = Dim::axis(0, 60);
  CHECK((place % 12 * 5 + place / 12) / 5 == place % 12);
}

TEST_CASE("overflow and a negative divisor are errors") {
  CHECK_THROWS_AS(Dim(Range::unbounded) * 2, Error);
  CHECK_THROWS_AS(seq() / (batch() - 2), Error);
}

// An expression beside its value, worked out with plain integers.
struct Sample {
  Dim dim;
  int64_t value;
};

Sample combine(std::mt19937 &random, const Sample &left, const Sample &right) {
  switch (random() % 7) {
    case 0:
      return {left.dim + right.dim, left.value + right.value};
    case 1:
      return {left.dim - right.dim, left.value - right.value};
    case 2:
      return {left.dim * right.dim, left.value * right.value};
    case 3:
      return {min(left.dim, right.dim), std::min(left.value, right.value)};
    case 4:
      return {max(left.dim, right.dim), std::max(left.value, right.value)};
    default:
      if (right.dim.range().min < 1) {
        return left;
      }
      const int64_t rest = (left.value % right.value + right.value) % right.value;
      return random() % 2 ? Sample{left.dim % right.dim, rest}
                          : Sample{left.dim / right.dim, (left.value - rest) / right.value};
  }
}

TEST_CASE("simplifying and proving agree with plain arithmetic") {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 3000; ++trial) {
    const SymbolValues symbols = {{"batch", 1 + below(32)}, {"seq", 1 + below(9)}};
    const std::vector<int64_t> axes = {below(symbols.at("batch") * symbols.at("seq")), below(12)};
    const int64_t number = 1 + below(6);
    std::vector<Sample> pool = {{batch(), symbols.at("batch")},
                                {seq(), symbols.at("seq")},
                                {Dim::axis(0, batch() * seq()), axes[0]},
                                {Dim::axis(1, 12), axes[1]},
                                {number, number},
                                {2, 2}};
    for (int step = 0; step < 8; ++step) {
      const Sample left = pool[pool.size() - 1 - below(4)];
      const Sample right = pool[below(step % 2 ? std::ssize(pool) : 6)];
      pool.push_back(combine(random, left, right));
      const Sample &made = pool.back();
      INFO(left.dim.text(), " and ", right.dim.text(), " gave ", made.dim.text());
      REQUIRE(made.dim.evaluate(symbols, axes) == made.value);
      REQUIRE(made.dim.range().min <= made.value);
      REQUIRE(made.dim.range().max >= made.value);
      REQUIRE((!always_at_most(left.dim, right.dim) || left.value <= right.value));
    }
  }
}

TEST_CASE("an expression's text reads back") {
  const Dim odd = Dim::symbol("past + 1", {0, 9});
  const Dim dim = min(seq() * 3 - 2, batch()) - (odd + seq()) / (batch() * 2) * odd;
  CHECK(parse_dim(dim.text(), {{"batch", {1, 32}}, {"seq", {1}}, {"past + 1", {0, 9}}}) == dim);
}

}  // namespace
}  // namespace frit
