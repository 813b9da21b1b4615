// The function is SplitMix64 (Steele, Lea and Flood, 2014): element i is the generator's i-th
// number.

#include <cmath>

#include "frontend/layers.h"

namespace frit {
namespace {

constexpr uint64_t increment = 0x9E3779B97F4A7C15;

Array word(Builder &builder, uint64_t bits) {
  return builder.constant(Tensor::of_integers(ElementType::u64, {}, {static_cast<int64_t>(bits)}));
}

Array scrambled(const Array &seed, const Array &position) {
  // Each round folds the high bits down by a shift, and multiplies.
  constexpr std::array<std::pair<int, uint64_t>, 3> rounds = {
      {{30, 0xBF58476D1CE4E5B9}, {27, 0x94D049BB133111EB}, {31, 1}}};
  Builder &builder = seed.builder();
  Array bits =
      cast(seed, ElementType::u64) + cast(position, ElementType::u64) * word(builder, increment);
  for (const auto &[places, factor] : rounds) {
    bits = binary(Op::bit_xor, bits, bits / word(builder, uint64_t{1} << places)) *
           word(builder, factor);
  }
  return bits;
}

Array counter(Builder &builder, const std::string &name) {
  return builder.state(name, ElementType::i64, {});
}

void advance(const std::string &name, const Array &count) {
  std::erase_if(count.builder().graph().updates,
                [&](const NamedValue &update) { return update.name == name; });
  count.builder().update(name, count);
}

// From the two counts that `runtime/seeds.h` describes.
Array drawn_seed(Builder &builder) {
  const Array given = counter(builder, ".seeds_drawn");
  const Array entropy = counter(builder, ".entropy");
  const Array is_given = less(0, given);
  const auto earlier = static_cast<int>(builder.notes().seeds++);
  advance(".seeds_drawn", select(is_given, given + (earlier + 1), given));
  advance(".entropy", entropy + (earlier + 1));
  return scrambled(word(builder, increment), select(is_given, given, entropy) + earlier);
}

Array repeatable_seed(Builder &builder, int64_t given) {
  const Array calls = counter(builder, ".calls");
  advance(".calls", calls + 1);
  return scrambled(word(builder, given), calls);
}

}  // namespace

Array next_seed(Builder &builder, std::optional<int64_t> given) {
  Array seed = given ? repeatable_seed(builder, *given) : drawn_seed(builder);
  for (const EntryNotes::OpenRegion &region : builder.notes().open_regions) {
    seed = region.step ? scrambled(seed, builder.iota({}, *region.step)) : seed;
  }
  return cast(seed, ElementType::i64);
}

Array uniform(const Array &seed, const Shape &shape, ElementType type) {
  Builder &builder = seed.builder();
  // As many bits as the type holds exactly, so that no number rounds up to 1.
  const int digits = type == ElementType::f64   ? 53
                     : type == ElementType::f32 ? 24
                     : type == ElementType::f16 ? 11
                                                : 8;
  const Array bits = scrambled(seed, builder.iota(shape, flatten(axes_of(shape), shape)));
  const Array number = bits / word(builder, uint64_t{1} << (64 - digits));
  return cast(cast(number, digits < 32 ? ElementType::i32 : ElementType::i64), type) *
         std::ldexp(1.0, -digits);
}

}  // namespace frit
