#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace frit {

// `ops.def` gives each op's meaning.
enum class Op : uint8_t {
#define FRIT_OP(name, ...) name,
#include "ir/ops.def"
#undef FRIT_OP
};

// How an op reads its operands. Fusion is decided from this, and never from which op it is.
enum class OpClass : uint8_t {
  source,       // has no operands, and is in memory already
  view,         // index arithmetic alone
  indexing,     // an element needs a few elements, at indices that it computes
  map,          // an element needs the same element of each operand
  reduction,    // an element folds many
  row,          // a row needs its own row, whole
  sequential,   // works out a line of its result in order
  contraction,  // an element folds products, and operands are reused across elements
  attention,
  control,  // decides what runs, or a size, and is never in a kernel
};

// The element types that an op takes.
enum class OpTypes : uint8_t { any, number, real, integer, bits, compared };

struct OpInfo {
  std::string_view name;
  OpClass op_class;
  int min_operands;
  int max_operands;
  OpTypes types;
  int cost;  // in additions
};

const OpInfo &info_of(Op op);
std::optional<Op> op_named(std::string_view name);

inline std::string_view name_of(Op op) {
  return info_of(op).name;
}

inline OpClass class_of(Op op) {
  return info_of(op).op_class;
}

// An anchor dictates the loop nest of its kernel. Other ops fit in any loop nest.
inline bool is_anchor(Op op) {
  return class_of(op) >= OpClass::reduction;
}

// Its result's type is given, and does not follow from its operand's.
inline bool is_conversion(Op op) {
  return op == Op::cast || op == Op::bitcast;
}

// A map whose operands all have one type, from which its result's follows.
inline bool is_arithmetic(Op op) {
  return class_of(op) == OpClass::map && !is_conversion(op) && op != Op::select && op != Op::check;
}

// Its arithmetic is a plugin's, so nothing may be assumed of it but its class.
inline bool is_user_layer(Op op) {
  return op == Op::user_map || op == Op::user_stencil || op == Op::user_reduce ||
         op == Op::user_row;
}

}  // namespace frit
