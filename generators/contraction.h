#pragma once

#include <Halide.h>

#include <optional>
#include <string>

#include "generators/axes.h"

namespace frit {

// What a schedule may ask of a contraction's algorithm.
struct Summation {
  // If not 0, it divides the depth. "sum" is then over one block of the depth, its third axis, and
  // "product" adds up the blocks.
  int depth_block = 0;
  // Whether each step of a sum goes through `intrinsic::if_needed`.
  bool marks_rows = false;
  // Whether a step takes a word of the depth, which must be whole words: four bytes, or two floats
  // rounded to bf16. The operands' roles and `depth_block` then count in words.
  bool in_words = false;
  // If not, "left" may be read past `rows`, so the marks must keep those steps from running.
  bool clamps_rows = true;
  // Whether operands of 8 bits are summed in 32. The op says so, and no schedule.
  bool is_wide = false;
  // If there are any, the sum of each block is multiplied by block_scales(column, block).
  std::optional<Func> block_scales;
  std::optional<Func> block_offsets;  // by column, row and block; added before those
};

// product(column, row, _), the sum over `depth` of a(k, row, _) * b(column, k, _).
//
// Its roles are the operands "left" and "right", which tiles may read past `rows` and `columns`,
// the accumulator "sum", and the finished "product".
Func contract(const Func &a, const Func &b, const Expr &rows, const Expr &columns,
              const Expr &depth, const Summation &summation = {});

namespace intrinsic {
// Of (is_needed, next, last): `next`, or where it is not needed either of the two.
inline const std::string if_needed = "frit_if_needed";
// Of (value, other): `value`. What the other would load is asked for, and not waited for.
inline const std::string fetching = "frit_fetching";
// Of two halves or four bytes: the word that they are in memory.
inline const std::string word = "frit_word";
// Of (sum, left, right): the sum with all the products of the last two, which are such words.
inline const std::string dot_words = "frit_dot_words";
}  // namespace intrinsic

}  // namespace frit
