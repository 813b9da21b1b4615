#include <algorithm>
#include <bit>

#include "generators/arithmetic.h"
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

// A bitonic network over each segment's "words", of which there are a power of two. A word is a
// position, with its key above it if that fits. No two are equal, which makes the sort stable.
class Argsort : public Halide::Generator<Argsort> {
 public:
  GeneratorParam<bool> descending{"descending", false};
  GeneratorParam<int> segment{"segment", 0};  // with 0, a row is one
  GeneratorParam<bool> merges{"merges", false};
  // For floats of 16 bits, whose keys leave room for a place within a segment of up to 8,192.
  GeneratorParam<bool> narrow{"narrow", false};
  // How many words go through several steps of the network together, or come of one search of a
  // merge. It is a power of two.
  GeneratorParam<int> run{"run", 2};
  Input<Func> x{"x"};
  Input<int> length{"length"};
  Output<Func> result{"result"};

  void generate() {
    const Var index("index");
    result(index, _) = Halide::cast<int64_t>(merges ? merged(index) : sorted(index));
  }

 private:
  using Words = std::vector<Expr>;
  static constexpr int place_mask = 8191;

  bool has_keys_in_words() const { return x.type().bits() <= 32; }
  int run_bits() const { return std::countr_zero<unsigned>(run); }

  Expr sorted(const Var &index) const {
    const Var piece("piece");
    const Expr levels = Halide::max(levels_for(segment == 0 ? Expr(length) : segment), run_bits());
    const Expr size = Expr(1) << Halide::cast<uint32_t>(levels);
    Func words("words");
    words(over({index, piece}, x.dimensions() - 1)) = word_at(piece * segment, index);
    // Places are swizzled, so that the words of neighbouring runs lie in different banks of memory.
    // That is linear in their bits, and so each next word of a run takes one step to find.
    const auto swizzled = [&](const Expr &place) { return place ^ (place >> run_bits() & 31); };
    const auto address = [&](const Expr &swizzle) {
      // The simplifier drops a promise that it can prove, though bounds inference needs it.
      return Halide::unsafe_promise_clamped(optimization_barrier(swizzle), 0, size - 1);
    };
    // Of a run's words, with these bits flipped in the places of its upper half.
    const auto addresses = [&](const Expr &start, const Expr &distance, const Expr &flips) {
      std::vector<Expr> all = {swizzled(start)};
      for (int count = 1; count < run; count *= 2) {
        const Expr change = swizzled(2 * count < run ? distance * count : distance * count ^ flips);
        for (int member = 0; member < count; ++member) {
          all.push_back(all[member] ^ change);
        }
      }
      std::ranges::transform(all, all.begin(), address);
      return all;
    };
    const auto held_at = [&](Words places) {
      std::ranges::transform(places, places.begin(),
                             [&](const Expr &place) -> Expr { return words(place, piece, _); });
      return places;
    };

    const RDom first(0, size / run);
    const std::vector<Expr> own = addresses(first * run, 1, 0);
    words(Halide::scatter(own), piece, _) = Halide::gather(sorted_run(held_at(own)));

    // Each level merges sorted halves, in passes that settle some bits of the places, from the top.
    RDom step(0, size / run, 0, (levels + run_bits() - 1) / run_bits(), run_bits() + 1,
              levels - run_bits());
    step.where(step.y * run_bits() < step.z);
    const Var pass("pass");
    const Var level("level");
    Func network("network");  // the distance between the words of a run
    network(pass, level) =
        Expr(1) << Halide::cast<uint32_t>(Halide::max(level - (pass + 1) * run_bits(), 0));
    const Expr distance = network(step.y, step.z);
    const Expr below = step.x & (distance - 1);
    const Expr start = (step.x ^ below) * run | below;
    // A level's first pass reads the upper half backwards.
    const Expr mirror = select(step.y == 0, distance * (run / 2) - 1, 0);
    words(Halide::scatter(addresses(start, distance, mirror & (distance - 1))), piece, _) =
        Halide::gather(merged_run(held_at(addresses(start, distance, mirror))));

    const Expr offset = segment == 0 ? Expr(index) : index % segment;
    const Expr word = words(address(swizzled(offset)), segment == 0 ? Expr(0) : index / segment, _);
    return narrow ? index - offset + (word & place_mask) : word & Expr(int64_t{0xffffffff});
  }

  // Batcher's odd-even merge sort.
  Words sorted_run(Words words) const {
    for (int half = 1; half < run; half *= 2) {
      for (int distance = half; distance > 0; distance /= 2) {
        for (int low = distance % half; low + distance < run; ++low) {
          const int high = low + distance;
          if ((low - distance % half) / distance % 2 == 0 && low / half / 2 == high / half / 2) {
            exchange(words[low], words[high]);
          }
        }
      }
    }
    return words;
  }

  // Of words that rise and then fall.
  Words merged_run(Words words) const {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      for (int low = 0; low < run; ++low) {
        if ((low & distance) == 0) {
          exchange(words[low], words[low + distance]);
        }
      }
    }
    return words;
  }

  void exchange(Expr &low, Expr &high) const {
    const Expr left = low;
    const Expr right = high;
    if (narrow) {
      low = Halide::min(left, right);
      high = Halide::max(left, right);
      return;
    }
    Expr stays = left < right;
    if (!has_keys_in_words()) {
      const Expr left_key = padded_key_at(Halide::cast<int>(left));
      const Expr right_key = padded_key_at(Halide::cast<int>(right));
      stays = left_key < right_key || (left_key == right_key && stays);
    }
    low = select(stays, left, right);
    high = select(stays, right, left);
  }

  // The merge path. A binary search finds how many of the elements before each run come from the
  // first half ("taken"), and a "walk" goes on from there. Of equal keys, that half's go first.
  Expr merged(const Var &index) const {
    const Var piece("piece");
    const int half = segment / 2;
    const int pieces = segment / run.value();
    const Expr first = piece / pieces * segment;
    const Expr second = Halide::min(first, length - half) + half;
    const Expr first_count = second - first;
    const Expr second_count = Halide::min(length - second, half);
    const Expr rank = piece % pieces * run;
    const auto is_next = [&](const Expr &from_first, const Expr &from_second) {
      return from_first < first_count &&
             (from_second >= second_count || may_precede(first + from_first, second + from_second));
    };
    Func taken("taken");
    taken(over({piece}, x.dimensions() - 1)) = 0;
    const RDom probe(0, static_cast<int>(std::bit_width<unsigned>(half)));
    const Expr more = taken(piece, _) + (half >> probe);
    taken(piece, _) = select(more <= rank && is_next(more - 1, rank - more), more, taken(piece, _));

    const Var offset("offset");
    Func walk("walk");
    walk(offset, piece, _) = taken(piece, _);
    const RDom step(0, run);
    const Expr so_far = walk(step, piece, _);
    walk(step + 1, piece, _) = so_far + Halide::cast<int>(is_next(so_far, rank + step - so_far));

    const Expr count = walk(offset, piece, _);
    Func source("source");
    source(offset, piece, _) =
        select(walk(offset + 1, piece, _) > count, first + count, second + rank + offset - count);
    return source(index % run, index / run, _);
  }

  Expr element_at(const Expr &position) const {
    return x(Halide::clamp(position, 0, length - 1), _);
  }

  // It takes fewer instructions to compare floats than to make their keys.
  Expr may_precede(const Expr &one, const Expr &other) const {
    const Expr low = element_at(descending ? other : one);
    const Expr high = element_at(descending ? one : other);
    return low.type().is_float() ? strict::at_most(low, high) || strict::is_nan(high) : low <= high;
  }

  // Those past the end come last.
  Expr padded_key_at(const Expr &position) const {
    const Expr key = key_of(element_at(position));
    return select(position < length, descending ? ~key : key, key.type().max());
  }

  Expr word_at(const Expr &start, const Expr &place) const {
    const Expr key = padded_key_at(start + place);
    if (narrow) {
      return (key & ~place_mask) | place;
    }
    const Expr position = Halide::cast<int64_t>(start + place);
    return has_keys_in_words() ? Halide::cast<int64_t>(key) << 32 | position : position;
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Argsort, argsort)
