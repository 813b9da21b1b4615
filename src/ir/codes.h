#pragma once

#include <string_view>

#include "ir/graph.h"

// Quantised numbers, several to a byte or a word.
//
// A matmul with `codes` takes its right operand quantised: each element is (code - zero) * scale.
// After the left operand come i32 words [depth / codes a word, columns], and then the scales and
// the zeros, both [groups, columns]. With `epsilon`, gains [1, depth] multiply the normed rows.

namespace frit {

namespace codes_operand {
enum : uint8_t { left, words, scales, zeros, gains };
}

// What `codes` names: "i4", "i8" or "f8e4m3". In a word, the first counts from -8.
struct CodeType {
  int bits = 8;
  bool is_real = false;

  static CodeType named(std::string_view name);
  std::string_view name() const { return is_real ? "f8e4m3" : bits == 4 ? "i4" : "i8"; }

  int per_word() const { return 32 / bits; }
  // Where a word has its code number `place`. Neighbours are 16 bits apart, as a pair of halves is.
  template <typename Integer>
  Integer shift_of(const Integer &place) const {
    return place % 2 * 16 + place / 2 * bits;
  }

  bool operator==(const CodeType &) const = default;
};

inline bool has_codes(const Node &node) {
  return node.op == Op::matmul && node.attributes.contains("codes");
}

// The first `count` numbers of `bits` bits along the last axis of `bytes`, as u8. A byte has its
// first in its low bits.
Value unpack_bytes(Graph &graph, Value bytes, const Dim &count, int bits);

// Of codes [depth, columns], which are signed integers or f8e4m3.
Value words_of(Graph &graph, Value codes, CodeType type);
// The right operand [depth, columns] that a matmul with `codes` stands for, in f32.
Value dequantized_operand(Graph &graph, const Node &matmul);

}  // namespace frit
