#include "frontend/layers/bitcast.h"

#include <map>

#include "frontend/layers.h"

namespace frit {
namespace {

// Whether the node only moves the elements of that operand.
bool moves(const Node &node, size_t operand) {
  switch (node.op) {
    case Op::reindex:
    case Op::copy:
    case Op::pad:
    case Op::concat:
      return true;
    case Op::gather:
    case Op::check:
      return operand == 0;
    case Op::select:
      return operand > 0;
    case Op::scatter:
      return operand != 1 && node.text("combine") == "replace";
    default:
      return false;
  }
}

// Kernels hold a 16-bit float as an f32, in which a NaN may lose its payload. So the bits are taken
// before such a value is moved, and it is they that move. `done` has the values met so far.
Array bitcast_before_moves(const Array &x, ElementType type, std::map<Value, Value> &done) {
  Builder &builder = x.builder();
  if (const auto found = done.find(x.value()); found != done.end()) {
    return builder.array(found->second);
  }
  Node node = builder.graph()[x.value()];
  if (node.op == Op::bitcast) {
    return bitcast(builder.array(node.operands[0]), type);
  }
  bool is_move = false;
  for (size_t index = 0; is_half(node.type) && index < node.operands.size(); ++index) {
    if (moves(node, index)) {
      Value &operand = node.operands[index];
      operand = bitcast_before_moves(builder.array(operand), type, done).value();
      is_move = true;
    }
  }
  if (!is_move) {
    node = {.op = Op::bitcast,
            .shape = x.shape(),
            .operands = {x.value()},
            .layer = builder.layer_name()};
  }
  node.type = type;
  return builder.array(done[x.value()] = builder.graph().add(node));
}

}  // namespace

Array bitcast(const Array &x, ElementType type) {
  if (bytes_of(type) != bytes_of(x.type())) {
    fail("the bits of {} cannot be read as {}, which has another width", x.text(), name_of(type));
  }
  if (type == x.type() || (!is_float(type) && !is_float(x.type()))) {
    return cast(x, type);
  }
  std::map<Value, Value> done;
  return bitcast_before_moves(x, type, done);
}

}  // namespace frit
