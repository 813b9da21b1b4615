#include "schedules/cuda/sort/radix_sort.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/compose.h"
#include "ir/stored_copy.h"
#include "kernel/fusion.h"
#include "schedules/cuda/sort/keys.h"

namespace frit::cuda {
namespace {

constexpr int most_digit_bits = 8;

int bits_for(const Dim &most) {
  return static_cast<int>(std::bit_width<unsigned>(std::max(at_most(most, INT32_MAX), 1)));
}

int key_bits(const Graph &graph, const Node &argsort) {
  if (argsort.attributes.contains("most")) {
    return bits_for(argsort.dim("most"));
  }
  const ElementType type = graph[argsort.operands[0]].type;
  return is_fp8(type) ? 16 : info_of(type).bits;
}

class RadixSort {
 public:
  RadixSort(Graph &graph, const Node &argsort, int64_t segment)
      : graph_(graph), node_(argsort), segment_(segment) {}

  Value order() {
    const int position_bits = bits_for(length_ - 1);
    int bits = key_bits(graph_, node_);
    Value keys = unsigned_keys(bits);
    Value positions = iota(graph_, ElementType::i32, node_.shape, axes_of(node_.shape).back());
    for (int passes = radix_passes(graph_, node_); passes > 0; --passes) {
      const int digit_bits = bits / passes;
      bits -= digit_bits;
      const ElementType type = bits + position_bits <= 32 ? ElementType::u32 : ElementType::u64;
      Value words = as(positions, type);
      if (bits > 0) {
        const Value rest = as(by_power(Op::divide, keys, digit_bits), type);
        words = add(Op::bit_or, {by_power(Op::multiply, rest, position_bits), words});
      }
      const Value places = places_of(as(low(keys, digit_bits), ElementType::i32), 1 << digit_bits);
      words = add(Op::scatter, {filled(graph_, type, node_.shape, 0), places, words},
                  {{"axis", Dim(last_)}, {"combine", "replace"}, {"unordered", Dim(1)}});
      keys = as(by_power(Op::divide, words, position_bits), ElementType::u32);
      positions = low(words, position_bits);
    }
    return as(positions, node_.type);
  }

 private:
  Value add(Op op, std::vector<Value> operands, Attributes attributes = {}) {
    return graph_.add(op, std::move(operands), std::move(attributes), node_.layer);
  }

  Value as(Value value, ElementType type) { return cast(graph_, value, type, node_.layer); }

  Value by_power(Op op, Value value, int bits) {
    return with_number(graph_, op, value, std::exp2(bits));
  }
  Value low(Value value, int bits) {
    return with_number(graph_, Op::bit_and, value, std::exp2(bits) - 1);
  }

  // Only their low bits count. They are stored, since the elements may lie across memory.
  Value unsigned_keys(int bits) {
    const Value ordered = keys_of(graph_, node_.operands[0], node_.layer);
    Value keys = as(ordered, bits <= 16 ? ElementType::u16 : ElementType::u32);
    if (is_signed_integer(graph_[ordered].type) && !node_.attributes.contains("most")) {
      keys = by_power(Op::bit_xor, keys, bits - 1);
    }
    if (node_.integer("descending") == 1) {
      keys = add(Op::bit_not, {keys});
    }
    return as(stored_copy(graph_, keys), ElementType::u32);
  }

  Shape rows_of(const Shape &inner) const {
    Shape shape(node_.shape.begin(), node_.shape.end() - 1);
    shape.insert(shape.end(), inner.begin(), inner.end());
    return shape;
  }

  // Each segment is followed by every digit, whose ranks are then its counts. The last is filled
  // up with the greatest digit, whose count moves nothing.
  Value ranks_of(Value digits, int values) {
    Shape after(node_.rank());
    after.back() = max(segments_ * segment_ - length_, 0);
    const Value whole = add(Op::pad, {digits, filled(graph_, ElementType::i32, {}, values - 1)},
                            {{"before", Shape(node_.rank())}, {"after", after}});
    const Shape shape = rows_of({segments_, segment_});
    Indices indices = axes_of(shape);
    indices[last_] = indices[last_] * segment_ + indices.back();
    indices.pop_back();
    const Shape tails = rows_of({segments_, values});
    const Value lines = concat(graph_,
                               {reindex(graph_, whole, shape, indices),
                                iota(graph_, ElementType::i32, tails, axes_of(tails).back())},
                               last_ + 1, node_.layer);
    return add(Op::cumcount, {as(lines, ElementType::i16)}, {{"values", Dim(values)}});
  }

  // Where a stable sort of these digits puts each.
  Value places_of(Value digits, int values) {
    const Value ranks = ranks_of(digits, values);
    const Shape bins = rows_of({values * segments_});
    Indices bin = axes_of(bins);
    bin.push_back(segment_ + bin[last_] / segments_);
    bin[last_] = bin[last_] % segments_;
    const Value counts =
        stored_copy(graph_, as(reindex(graph_, ranks, bins, bin), ElementType::i32));
    const Value starts = add(Op::subtract, {add(Op::scan, {counts}, {{"combine", "add"}}), counts});
    // A segment's starts then lie together.
    Indices by_digit = axes_of(bins);
    by_digit[last_] = by_digit[last_] % values * segments_ + by_digit[last_] / values;
    const Value table = stored_copy(graph_, reindex(graph_, starts, bins, by_digit));

    Indices own = axes_of(node_.shape);
    own.push_back(own[last_] % segment_);
    own[last_] = own[last_] / segment_;
    const Value entries =
        add(Op::add, {iota(graph_, ElementType::i32, node_.shape, own[last_] * values), digits});
    return add(Op::add, {add(Op::gather, {table, entries}, {{"axis", Dim(last_)}}),
                         as(reindex(graph_, ranks, node_.shape, own), ElementType::i32)});
  }

  Graph &graph_;
  const Node &node_;
  int64_t segment_;
  int last_ = node_.rank() - 1;
  Dim length_ = node_.shape.back();
  Dim segments_ = ceil_divide(length_, segment_);
};

}  // namespace

int radix_passes(const Graph &graph, const Node &argsort) {
  return (key_bits(graph, argsort) + most_digit_bits - 1) / most_digit_bits;
}

Value radix_sort(Graph &graph, const Node &argsort, const Machine &machine) {
  // A warp takes a segment, and a longer one leaves fewer counts to scan.
  const double share = nominal(element_count(argsort.shape)) / (8.0 * machine.cores);
  return RadixSort(graph, argsort, share >= 2048 ? 2048 : share >= 512 ? 1024 : 512).order();
}

}  // namespace frit::cuda
