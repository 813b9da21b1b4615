// Each op's rule: what it asks of its operands and attributes, and the result that it gives.

#include <algorithm>
#include <bit>

#include "ir/error.h"
#include "ir/fault.h"
#include "ir/index_map.h"
#include "ir/key_bounds.h"
#include "ir/regions.h"
#include "ir/score_function.h"
#include "ir/score_ops.h"
#include "ir/substitution.h"
#include "ir/verify.h"

namespace frit {
namespace {

using Operands = std::vector<const Node *>;

void require_choice(const Node &node, const std::string &key,
                    std::initializer_list<std::string_view> choices) {
  if (std::ranges::find(choices, node.text(key)) == choices.end()) {
    fail("its '{}' cannot be '{}'", key, node.text(key));
  }
}

void require_combine(const Node &node) {
  require_choice(node, "combine", {"add", "multiply", "minimum", "maximum"});
}

// Axes that an expression names must be those of the node's own result.
void require_own_axes(const Node &node, const Dim &expression) {
  expression.for_each_atom([&](const Atom &atom) {
    require(atom.kind != Atom::Kind::axis ||
                (atom.position < node.rank() && atom.left == node.shape[atom.position]),
            "an index names an axis that its result does not have");
  });
}

int axis_of(const Node &node, const Node &operand) {
  const int64_t axis = node.integer("axis");
  if (axis < 0 || axis >= operand.rank()) {
    fail("there is no axis {}", axis);
  }
  return static_cast<int>(axis);
}

bool differ_only_in(Shape left, const Shape &right, int axis) {
  if (left.size() != right.size()) {
    return false;
  }
  left[axis] = right[axis];
  return left == right;
}

Shape without_last(const Shape &shape, int count) {
  return {shape.begin(), shape.end() - count};
}

const Dim &from_end(const Node &node, int distance) {
  return node.shape[node.rank() - distance];
}

bool accepts(OpTypes types, ElementType type) {
  switch (types) {
    case OpTypes::number:
      return type != ElementType::boolean && !is_fp8(type);
    case OpTypes::real:
      return is_float(type) && !is_fp8(type);
    case OpTypes::integer:
      return type == ElementType::i32 || type == ElementType::i64;
    case OpTypes::bits:
      return !is_float(type);
    default:
      return true;
  }
}

ElementType score_op_type(const Node &node, const Operands &operands) {
  const ElementType type = operands[0]->type;
  if (!is_half(type) && type != ElementType::f32) {
    fail("it does not take {}", name_of(type));
  }
  require(!mask_summary(node) || operands.back()->type == ElementType::i32,
          "its mask's summary must be i32");
  for (size_t operand = 0; operand < operands_before_summary(node); ++operand) {
    require(operands[operand]->type == (is_per_score(operand) ? ElementType::f32 : type),
            "its matrices must have one type, and what has the scores' shape must be f32");
  }
  return node.op == Op::attention_level ? ElementType::f32 : type;
}

ElementType wide_type(const Node &node, ElementType left, ElementType right) {
  const bool are_integers = left == ElementType::u8 && right == ElementType::i8;
  require(are_integers || (left == ElementType::f8e4m3 && right == left),
          "only u8 by i8, and f8e4m3 by itself, are wide");
  require(!node.attributes.contains("epsilon"), "a wide one has no norm");
  return are_integers ? ElementType::i32 : ElementType::f32;
}

ElementType result_type(const Node &node, Operands operands) {
  if (class_of(node.op) == OpClass::contraction) {
    require(operands.size() == 2, "without `codes` it takes two operands");
    if (node.attributes.contains("wide")) {
      return wide_type(node, operands[0]->type, operands[1]->type);
    }
  }
  if (is_score_op(node.op)) {
    return score_op_type(node, operands);
  }
  if (node.op == Op::select) {
    require(operands[0]->type == ElementType::boolean, "its condition must be boolean");
    operands.erase(operands.begin());
  } else if (node.op == Op::check) {
    require(operands[1]->type == ElementType::boolean, "its condition must be boolean");
    fault_named(node.text("fault"));
    operands.pop_back();
  } else if (node.op == Op::bitcast) {
    require(bytes_of(node.type) == bytes_of(operands[0]->type) &&
                node.type != ElementType::boolean && operands[0]->type != ElementType::boolean,
            "its types must be numbers of one width");
  } else if (node.op == Op::gather || node.op == Op::scatter) {
    require(operands[1]->type == ElementType::i32 || operands[1]->type == ElementType::i64,
            "its indices must be i32 or i64");
    operands.erase(operands.begin() + 1);
  }
  if (node.op == Op::attention && operands.size() == 5) {
    require(operands[4]->type == ElementType::i32, "the bounds of its keys must be i32");
    operands.pop_back();
  }
  const ElementType type = operands.empty() ? node.type : operands[0]->type;
  for (const Node *operand : operands) {
    require(operand->type == type, "its operands must have one type");
  }
  const OpTypes types = info_of(node.op).types;
  if (!accepts(types, type)) {
    fail("it does not take {}", name_of(type));
  }
  if (types == OpTypes::compared) {
    return ElementType::boolean;
  }
  if (node.op == Op::argsort) {
    return ElementType::i64;
  }
  if (node.op == Op::matmul && is_half(type) && node.attributes.contains("partial")) {
    return ElementType::f32;
  }
  return is_conversion(node.op) ? node.type : type;
}

Shape source_shape(const Node &node) {
  if (node.op == Op::constant) {
    const Tensor &value = node.tensor("value");
    require(value.type() == node.type, "its value is of another type");
    return shape_of(value);
  }
  require(!node.text("name").empty(), "it needs a name");
  require(node.op == Op::input || static_extents(node.shape), "its shape must be static");
  if (node.op == Op::state) {
    require_choice(node, "initial", {"zeros", "weight"});
  }
  return node.shape;
}

// Not every index that is in bounds can be proved so. This tries the view's first and last
// elements at the least and greatest sizes, which is where a wrong slice or window shows.
void require_corners_inside(const Node &node, const Dim &index, const Dim &extent) {
  constexpr int64_t large = 1024;
  for (const bool greatest : {false, true}) {
    SymbolValues symbols;
    const auto choose = [&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol) {
        const int64_t growth = std::min(atom.range.max - atom.range.min, greatest ? large : 0);
        symbols[atom.name] = atom.range.min + growth;
      }
    };
    node.for_each_atom(choose);
    extent.for_each_atom(choose);
    std::vector<int64_t> last;
    for (const Dim &own : node.shape) {
      last.push_back(own.evaluate(symbols) - 1);
    }
    if (std::ranges::any_of(last, [](int64_t position) { return position < 0; })) {
      continue;
    }
    for (const auto &corner : {std::vector<int64_t>(last.size()), last}) {
      const int64_t position = index.evaluate(symbols, corner);
      // Element 0 of an empty axis is where a clamped read, which is then discarded, lands.
      if (position < 0 || position >= std::max<int64_t>(extent.evaluate(symbols), 1)) {
        fail("the index {} reaches {}, outside the extent {}", index.text(), position,
             extent.text());
      }
    }
  }
}

Shape reindex_shape(const Node &node, const Node &source) {
  require(node.dims("indices").size() == source.shape.size(), "it needs one index an axis");
  for (size_t axis = 0; axis < source.shape.size(); ++axis) {
    require_own_axes(node, node.dims("indices")[axis]);
    require_corners_inside(node, node.dims("indices")[axis], source.shape[axis]);
  }
  return node.shape;
}

Shape pad_shape(const Node &node, const Operands &operands) {
  require(operands[1]->rank() == 0, "its padding value must have rank 0");
  Shape shape = operands[0]->shape;
  for (const char *side : {"before", "after"}) {
    require(node.dims(side).size() == shape.size(), "it needs one amount an axis and side");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      require(always_at_most(0, node.dims(side)[axis]), "its amounts must not be negative");
      shape[axis] = shape[axis] + node.dims(side)[axis];
    }
  }
  return shape;
}

Shape concat_shape(const Node &node, const Operands &operands) {
  const int axis = axis_of(node, *operands[0]);
  Shape shape = operands[0]->shape;
  shape[axis] = 0;
  for (const Node *operand : operands) {
    require(differ_only_in(shape, operand->shape, axis), "its operands differ in another axis");
    shape[axis] = shape[axis] + operand->shape[axis];
  }
  return shape;
}

Shape indexed_shape(const Node &node, const Operands &operands) {
  require(differ_only_in(operands[0]->shape, operands[1]->shape, axis_of(node, *operands[0])),
          "its data and indices differ in another axis");
  if (node.op == Op::gather) {
    return operands[1]->shape;
  }
  require(operands[1]->shape == operands[2]->shape, "its indices and updates differ in shape");
  if (node.text("combine") != "replace") {
    require(operands[0]->type != ElementType::boolean, "it can only replace booleans");
    require_combine(node);
  }
  return operands[0]->shape;
}

// The shape of `image` once `window` has slid over its positions.
Shape slide(const Node &node, const Node &image, const std::vector<int64_t> &window) {
  const std::vector<int64_t> strides = node.integers("strides");
  const std::vector<int64_t> dilations = node.integers("dilations");
  const Shape &before = node.dims("before");
  const Shape &after = node.dims("after");
  for (const size_t count :
       {window.size(), strides.size(), dilations.size(), before.size(), after.size()}) {
    require(count + 2 == image.shape.size(), "its attributes need one entry a position axis");
  }
  Shape shape = image.shape;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    require(window[axis] > 0 && strides[axis] > 0 && dilations[axis] > 0,
            "its window, strides and dilations must be positive");
    const Dim span = Dim(window[axis] - 1) * dilations[axis] + 1;
    Dim &extent = shape[axis + 1];
    extent = max((extent + before[axis] + after[axis] - span) / strides[axis] + 1, 0);
  }
  return shape;
}

Shape convolution_shape(const Node &node, const Node &image, const Node &filter) {
  auto window = static_extents(filter.shape);
  if (!window || filter.rank() != image.rank() || filter.rank() < 3) {
    fail("its filter must be static, and of its image's rank, which is at least 3");
  }
  const int64_t groups = node.integer("groups");
  require(groups > 0 && window->back() % groups == 0, "its groups must divide its filters");
  require(from_end(filter, 2) * groups == image.shape.back(), "the channels do not agree");
  window->resize(window->size() - 2);
  Shape shape = slide(node, image, *window);
  shape.back() = filter.shape.back();
  return shape;
}

void require_matrices(const Operands &operands) {
  for (const Node *operand : operands) {
    require(operand->rank() >= 2, "its operands must have two axes or more");
    require(without_last(operand->shape, 2) == without_last(operands[0]->shape, 2),
            "its operands' batch axes differ");
  }
}

Shape matmul_shape(const Operands &operands) {
  require_matrices(operands);
  require(from_end(*operands[0], 1) == from_end(*operands[1], 2), "the depths do not agree");
  Shape shape = operands[0]->shape;
  shape.back() = operands[1]->shape.back();
  return shape;
}

Shape attention_shape(const Node &node, Operands operands) {
  if (operands.size() > 4 && operands[4]->rank() > 0) {
    Shape strips = operands[0]->shape;
    require(strips.size() >= 2, "its operands must be matrices");
    strips.back() = 2;
    strips.rbegin()[1] = ceil_divide(strips.rbegin()[1], bounded_queries);
    require(operands[4]->shape == strips, "the bounds of its keys must fit its queries");
  }
  operands.resize(std::min<size_t>(operands.size(), 4));
  require_matrices(operands);
  const Node &queries = *operands[0];
  const Node &keys = *operands[1];
  const Node &values = *operands[2];
  require(from_end(queries, 1) == from_end(keys, 1), "queries and keys differ in depth");
  require(from_end(keys, 2) == from_end(values, 2), "keys and values differ in length");
  Shape shape = queries.shape;
  shape.back() = from_end(keys, 2);
  require(operands.size() == 3 || operands[3]->shape == shape, "its mask must fit its scores");
  node.real("scale");
  require(node.integer("causal") == 0 || node.integer("causal") == 1, "'causal' is 0 or 1");
  require_choice(node, "masked_rows", {"nan", "zero", "guarded"});
  require(!ScoreFunction::of(node).fill || operands.size() > 3, "a 'fill' needs a mask");
  shape.back() = values.shape.back();
  return shape;
}

Shape score_op_shape(const Node &node, Operands operands) {
  constexpr int64_t widest_head = 256;
  require_matrices(operands);
  require(operands.size() <= operands_before_summary(node) + 1,
          "it takes all three of a, b and offset, or none");
  Shape shape = operands[0]->shape;
  shape.back() = from_end(*operands[1], 2);
  if (mask_summary(node)) {
    for (const int axis : {1, 2}) {
      require(from_end(*operands.back(), axis) == ceil_divide(shape.end()[-axis], mask_square_side),
              "its mask's summary does not fit its scores");
    }
    operands.pop_back();
  }
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    const Node &own = *operands[operand];
    const int64_t length = own.shape.back().constant().value_or(0);
    if (is_per_score(operand)) {
      require(own.shape == shape, "an operand does not fit its scores");
    } else {
      require(
          from_end(own, 2) ==
              shape.rbegin()[operand == score_operand::q || operand == score_operand::a ? 1 : 0],
          "a matrix has the wrong number of rows");
      require(length >= 1 && length <= widest_head, "a matrix must have 1 to 256 columns");
    }
  }
  require(from_end(*operands[0], 1) == from_end(*operands[1], 1) &&
              (!is_gated(node) || from_end(*operands[score_operand::a], 1) ==
                                      from_end(*operands[score_operand::b], 1)),
          "the depths do not agree");
  node.real("scale");
  require(node.integer("causal") >= -1 && node.integer("causal") <= 1, "'causal' is -1, 0 or 1");
  shape.back() = operands.size() > 3 ? operands[3]->shape.back() : 1;
  return shape;
}

Shape norm_gradient_shape(const Node &node, const Operands &operands) {
  require(operands[0]->rank() > 0 && operands[0]->shape == operands[1]->shape,
          "its operands must have one shape, with an axis");
  require(node.integer("centred") == 0 || node.integer("centred") == 1, "'centred' is 0 or 1");
  return operands[0]->shape;
}

Shape suppress_shape(const Node &candidates, const Node &conflicts) {
  require(candidates.type == ElementType::boolean && candidates.rank() > 0,
          "its candidates must be rows of booleans");
  const int64_t count = candidates.shape.back().constant().value_or(0);
  require(count >= 1 && count <= 256, "a row must have 1 to 256 candidates");
  require(conflicts.rank() > 1 && without_last(conflicts.shape, 1) == candidates.shape &&
              conflicts.shape.back() == count,
          "its conflicts must be of each pair of candidates");
  return candidates.shape;
}

Shape line_shape(const Node &node, const Node &operand) {
  require(operand.rank() > 0, "its operand needs an axis");
  require(!node.attributes.contains("segment") || node.integer("segment") > 0,
          "its 'segment' must be positive");
  if (node.op == Op::reduce || node.op == Op::scan) {
    require_combine(node);
  } else if (node.op == Op::argsort) {
    const int64_t descending = node.integer("descending");
    require(descending == 0 || descending == 1, "'descending' is 0 or 1");
    require(!node.attributes.contains("segment") ||
                (node.integer("segment") >= 16 &&
                 std::has_single_bit<uint64_t>(node.integer("segment"))),
            "its 'segment' is a power of two, from 16 on");
  } else if (node.op == Op::cumcount) {
    require(is_integer(operand.type) && node.integer("values") > 0,
            "it takes integers, of a positive number of 'values'");
  } else if (node.op != Op::softmax) {
    node.real("epsilon");
  }
  return without_last(operand.shape, node.op == Op::reduce ? 1 : 0);
}

Shape result_shape(const Node &node, const Operands &operands) {
  if (class_of(node.op) == OpClass::source) {
    return source_shape(node);
  }
  if (class_of(node.op) == OpClass::map) {
    for (const Node *operand : operands) {
      require(operand->shape == operands[0]->shape, "its operands must have one shape");
    }
    return operands[0]->shape;
  }
  if (is_user_layer(node.op) || class_of(node.op) == OpClass::control) {
    return node.shape;
  }
  switch (node.op) {
    case Op::reindex:
      return reindex_shape(node, *operands[0]);
    case Op::iota:
      require_own_axes(node, node.dim("value"));
      return node.shape;
    case Op::pad:
      return pad_shape(node, operands);
    case Op::concat:
      return concat_shape(node, operands);
    case Op::gather:
    case Op::scatter:
      return indexed_shape(node, operands);
    case Op::pool:
      require_combine(node);
      return slide(node, *operands[0], node.integers("window"));
    case Op::matmul:
      return matmul_shape(operands);
    case Op::convolution:
      return convolution_shape(node, *operands[0], *operands[1]);
    case Op::attention:
      return attention_shape(node, operands);
    case Op::attention_level:
    case Op::attention_gradient:
      return score_op_shape(node, operands);
    case Op::norm_gradient:
      return norm_gradient_shape(node, operands);
    case Op::suppress:
      return suppress_shape(*operands[0], *operands[1]);
    default:
      return line_shape(node, *operands[0]);
  }
}

std::string describe(const Node &node, const Operands &operands) {
  std::string text(name_of(node.op));
  for (size_t index = 0; index < operands.size(); ++index) {
    text += (index == 0 ? " of " : ", ") + signature_of(*operands[index]);
  }
  return node.layer.empty() ? text : fmt::format("{} in '{}'", text, node.layer);
}

}  // namespace

void infer_result(const Graph &graph, Node &node) {
  Operands operands;
  try {
    for (const Value operand : node.operands) {
      require(operand >= 0 && operand < graph.size(), "an operand is not in the graph");
      operands.push_back(&graph[operand]);
    }
    const OpInfo &info = info_of(node.op);
    if (std::ssize(operands) < info.min_operands || std::ssize(operands) > info.max_operands) {
      fail("it cannot take {} operands", operands.size());
    }
    if (const std::optional<Graph> plain = meaning_of(graph, node)) {
      const Node &result = (*plain)[plain->outputs[0].value];
      node.type = result.type;
      node.shape = result.shape;
      return;
    }
    if (class_of(node.op) == OpClass::control) {
      infer_control(graph, node);
    } else if (is_user_layer(node.op)) {
      node.text("class");
      node.integer("output");
    } else {
      node.type = result_type(node, operands);
    }
    node.shape = result_shape(node, operands);
    for (const Dim &extent : node.shape) {
      require(extent.range().max >= 0, "an extent is negative");
      require(!has_axes(extent), "an extent names an axis");
    }
  } catch (const Error &error) {
    fail("{}: {}", describe(node, operands), error.what());
  }
}

}  // namespace frit
