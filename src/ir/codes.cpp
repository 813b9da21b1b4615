#include "ir/codes.h"

#include <cmath>

#include "ir/compose.h"
#include "ir/error.h"
#include "ir/substitution.h"

namespace frit {
namespace {

// Element i along `axis` is the field at `shifts[i % size]` of element i / size of `packed`.
Value fields_of(Graph &graph, Value packed, int axis, const Dim &count,
                const std::vector<int> &shifts, int bits) {
  Shape shape = graph[packed].shape;
  shape[axis] = count;
  Indices indices = axes_of(shape);
  const Value place = graph.add(
      {Op::iota, ElementType::i32, shape, {}, {{"value", indices[axis] % std::ssize(shifts)}}});
  indices[axis] = indices[axis] / std::ssize(shifts);
  const Value whole = reindex(graph, packed, shape, indices);
  Value shifted = whole;
  for (size_t next = 1; next < shifts.size(); ++next) {
    shifted = graph.add(
        Op::select, {with_number(graph, Op::equal, place, static_cast<double>(next)),
                     with_number(graph, Op::divide, whole, std::ldexp(1, shifts[next])), shifted});
  }
  return with_number(graph, Op::bit_and, shifted, (1 << bits) - 1);
}

Value bitcast(Graph &graph, Value value, ElementType type) {
  return graph.add({Op::bitcast, type, graph[value].shape, {value}});
}

Value plain_matmul(Graph &graph, Node matmul) {
  const bool is_normed = matmul.attributes.contains("epsilon");
  require(matmul.op == Op::matmul &&
              matmul.operands.size() == codes_operand::gains + (is_normed ? 1U : 0U),
          "`codes` needs words, scales and zeros, and gains just if it has a norm");
  Value left = matmul.operands[codes_operand::left];
  const Node rows = graph[left];
  require(rows.rank() == 2 && is_float(rows.type), "`codes` needs a matrix of floats");
  if (is_normed) {
    const Value normed = graph.add(Op::rms_norm, {left}, {{"epsilon", matmul.real("epsilon")}});
    const Value gains = cast(graph, matmul.operands[codes_operand::gains], rows.type);
    left = graph.add(Op::multiply, {normed, broadcast(graph, gains, rows.shape)});
  }
  const Value right = dequantized_operand(graph, matmul);
  return cast(graph, graph.add(Op::matmul, {cast(graph, left, ElementType::f32), right}),
              rows.type);
}

const Substitution substitution("codes", plain_matmul);

}  // namespace

CodeType CodeType::named(std::string_view name) {
  for (const CodeType type : {CodeType{4}, CodeType{8}, CodeType{8, true}}) {
    if (type.name() == name) {
      return type;
    }
  }
  fail("there are no codes '{}'", name);
}

Value unpack_bytes(Graph &graph, Value bytes, const Dim &count, int bits) {
  std::vector<int> shifts;
  for (int shift = 0; shift < 8; shift += bits) {
    shifts.push_back(shift);
  }
  return fields_of(graph, bytes, graph[bytes].rank() - 1, count, shifts, bits);
}

Value words_of(Graph &graph, Value codes, CodeType type) {
  const Dim count = graph[codes].shape[0] / type.per_word();
  const Value bits = type.is_real ? bitcast(graph, codes, ElementType::u8) : codes;
  std::optional<Value> words;
  for (int place = 0; place < type.per_word(); ++place) {
    const Value code =
        cast(graph, slice(graph, bits, 0, place, count, type.per_word()), ElementType::u32);
    const Value own = type.bits == 4 ? with_number(graph, Op::add, code, 8) : code;
    const Value field =
        with_number(graph, Op::multiply, with_number(graph, Op::bit_and, own, (1 << type.bits) - 1),
                    std::ldexp(1, type.shift_of(place)));
    words = words ? graph.add(Op::bit_or, {*words, field}) : field;
  }
  return cast(graph, words.value(), ElementType::i32);
}

Value dequantized_operand(Graph &graph, const Node &matmul) {
  const CodeType type = CodeType::named(matmul.text("codes"));
  const Node words = graph[matmul.operands[codes_operand::words]];
  const Shape groups = graph[matmul.operands[codes_operand::scales]].shape;
  require(words.rank() == 2 && words.type == ElementType::i32 && static_extents(words.shape) &&
              static_extents(groups) && groups.size() == 2 && groups[0] != 0 &&
              always_divides(groups[0], words.shape[0]) && groups[1] == words.shape[1] &&
              graph[matmul.operands[codes_operand::zeros]].shape == groups,
          "its scales and zeros must be those of groups of whole words");
  const Shape shape = {words.shape[0] * type.per_word(), words.shape[1]};
  std::vector<int> shifts(type.per_word());
  for (int place = 0; place < type.per_word(); ++place) {
    shifts[place] = type.shift_of(place);
  }
  Value codes =
      fields_of(graph, cast(graph, matmul.operands[codes_operand::words], ElementType::u32), 0,
                shape[0], shifts, type.bits);
  if (type.is_real) {
    codes = bitcast(graph, cast(graph, codes, ElementType::u8), ElementType::f8e4m3);
  } else {
    const int sign = 1 << (type.bits - 1);
    const Value counted = type.bits == 4 ? codes : with_number(graph, Op::bit_xor, codes, sign);
    codes = with_number(graph, Op::subtract, cast(graph, counted, ElementType::i32), sign);
  }
  const Indices axes = axes_of(shape);
  const auto by_groups = [&](size_t operand) {
    return cast(graph,
                reindex(graph, matmul.operands[operand], shape,
                        {axes[0] / (shape[0] / groups[0]), axes[1]}),
                ElementType::f32);
  };
  const Value centred = graph.add(
      Op::subtract, {cast(graph, codes, ElementType::f32), by_groups(codes_operand::zeros)});
  return graph.add(Op::multiply, {centred, by_groups(codes_operand::scales)});
}

}  // namespace frit
