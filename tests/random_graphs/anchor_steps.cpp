#include <array>
#include <limits>

#include "ir/compose.h"
#include "ir/verify.h"
#include "passes/decompose.h"
#include "random_graphs/steps.h"

namespace frit::random_graphs {
namespace {

std::string combiner(Draft &draft) {
  return draft.dice.among({"add", "add", "add", "multiply", "minimum", "maximum", "maximum"});
}

// A long product of floats might overflow in one order and not in another.
Value foldable(Draft &draft, Value value, const std::string &combine) {
  const bool may_overflow = combine == "multiply" && is_float(draft.type_of(value));
  return may_overflow ? draft.graph.add(Op::tanh, {value}) : value;
}

// Sometimes with another axis last.
Value rows(Draft &draft, OpTypes kind) {
  const Value x = draft.operand(kind, 1);
  if (!draft.dice.one_in(3)) {
    return x;
  }
  Shape shape = draft.shape_of(x);
  const int axis = draft.dice.below(shape.size());
  std::swap(shape[axis], shape.back());
  Indices indices = axes_of(shape);
  std::swap(indices[axis], indices.back());
  return reindex(draft.graph, x, shape, indices);
}

// A named layer, or its decomposition, for the passes to recognise.
Value layer(Draft &draft, Node node) {
  infer_result(draft.graph, node);
  const auto spelled = draft.dice.one_in(3) ? decompose(draft.graph, node) : std::nullopt;
  return spelled ? *spelled : draft.graph.add(node);
}

// Perhaps a bias, and perhaps a scale, as after a layer with weights.
Value bias_and_scale(Draft &draft, Value value) {
  const Shape shape = draft.shape_of(value);
  for (const Op op : {Op::add, Op::multiply}) {
    if (draft.dice.one_in(2)) {
      const Value channels = draft.weight(draft.type_of(value), {shape.back()});
      value = draft.graph.add(op, {value, broadcast(draft.graph, channels, shape)});
    }
  }
  return value;
}

Value reduce(Draft &draft) {
  const std::string combine = combiner(draft);
  const Value x = foldable(draft, rows(draft, OpTypes::number), combine);
  const Value result = draft.graph.add(Op::reduce, {x}, {{"combine", combine}});
  if (!draft.dice.one_in(3)) {
    return result;
  }
  Indices indices = axes_of(draft.shape_of(x));
  indices.pop_back();
  return draft.graph.add(Op::subtract,
                         {x, reindex(draft.graph, result, draft.shape_of(x), indices)});
}

Value scan(Draft &draft) {
  const std::string combine = combiner(draft);
  const Value x = foldable(draft, rows(draft, OpTypes::number), combine);
  return draft.graph.add(Op::scan, {x}, {{"combine", combine}});
}

Value scatter(Draft &draft) {
  const bool replaces = draft.dice.one_in(2);
  const std::string combine = replaces ? "replace" : combiner(draft);
  const Value x = draft.operand(replaces ? OpTypes::any : OpTypes::number, 1);
  Shape shape = draft.shape_of(x);
  const int axis = draft.dice.below(shape.size());
  const Dim extent = shape[axis];
  shape[axis] = draft.extent();
  const Value indices = indices_into(draft, extent, shape);
  const Value updates = foldable(draft, draft.partner(draft.type_of(x), shape), combine);
  return draft.graph.add(Op::scatter, {x, indices, updates},
                         {{"axis", Dim(axis)}, {"combine", combine}});
}

Value suppression(Draft &draft) {
  const Value candidates =
      draft.partner(ElementType::boolean, {draft.extent(), draft.dice.between(1, 40)});
  Shape pairs = draft.shape_of(candidates);
  pairs.push_back(pairs.back());
  return draft.graph.add(Op::suppress, {candidates, draft.partner(ElementType::boolean, pairs)});
}

Value cumcount(Draft &draft) {
  const Value x = draft.partner(ElementType::i32, {draft.extent(), draft.dice.between(1, 70)});
  return draft.graph.add(Op::cumcount, {draft.with(Op::bit_and, x, 3)}, {{"values", Dim(4)}});
}

Value sort(Draft &draft) {
  if (draft.dice.one_in(3)) {
    return draft.dice.one_in(2) ? suppression(draft) : cumcount(draft);
  }
  const Value x = rows(draft, OpTypes::any);
  const Value order = draft.graph.add(Op::argsort, {x}, {{"descending", Dim(draft.dice.below(2))}});
  const Dim axis = draft.graph[x].rank() - 1;
  return draft.dice.one_in(2) ? order : draft.graph.add(Op::gather, {x, order}, {{"axis", axis}});
}

Value softmax(Draft &draft) {
  Node node = {.op = Op::softmax, .operands = {rows(draft, OpTypes::real)}};
  if (draft.dice.among({false, false, true})) {
    node.attributes["log"] = Dim(1);
  }
  return layer(draft, node);
}

// A large epsilon keeps a nearly constant row from magnifying rounding.
Value norm(Draft &draft) {
  return bias_and_scale(draft, layer(draft, {.op = draft.dice.among({Op::layer_norm, Op::rms_norm}),
                                             .operands = {rows(draft, OpTypes::real)},
                                             .attributes = {{"epsilon", 0.25}}}));
}

Value gelu(Draft &draft) {
  return layer(draft, {.op = draft.dice.among({Op::gelu, Op::gelu_tanh}),
                       .operands = {draft.operand(OpTypes::real)}});
}

// Keeps sums of products about as large as their operands, so that later steps can use them.
Value small(Draft &draft, Value value) {
  return is_float(draft.type_of(value)) ? draft.with(Op::multiply, value, 0.125) : value;
}

Value matmul(Draft &draft) {
  const Value x = draft.operand(OpTypes::number, 2);
  Shape shape = draft.shape_of(x);
  const bool is_left = !draft.dice.one_in(3);
  std::swap(shape[shape.size() - 2], shape.back());
  shape[shape.size() - (is_left ? 1 : 2)] = draft.extent();
  const Value other = draft.partner(draft.type_of(x), shape);
  return draft.graph.add(Op::matmul, {is_left ? x : other, is_left ? other : x});
}

// As the builder spells it: on a matrix of rows, between reshapes.
Value project(Draft &draft, Value x, const Dim &columns) {
  Shape shape = draft.shape_of(x);
  const Dim depth = shape.back();
  shape.pop_back();
  const Value matrix = reshape(draft.graph, x, {element_count(shape), depth});
  const Value weights = small(draft, draft.weight(draft.type_of(x), {depth, columns}));
  shape.push_back(columns);
  const Value product = draft.graph.add(Op::matmul, {matrix, weights});
  return bias_and_scale(draft, reshape(draft.graph, product, shape));
}

Value linear(Draft &draft) {
  const Value x = draft.operand(OpTypes::real, 1);
  return project(draft, x, draft.static_extent());
}

// Whether a NaN in the score or the value of an unseen key shows is left open.
Value attend(Draft &draft, std::vector<Value> operands) {
  const ElementType type = draft.type_of(operands[0]);
  Shape scores = draft.shape_of(operands[0]);
  scores.back() = draft.shape_of(operands[1])[scores.size() - 2];
  if (draft.dice.one_in(2)) {
    const Value added = draft.partner(type, scores);
    const Value hidden =
        filled(draft.graph, type, scores, -std::numeric_limits<double>::infinity());
    const Value seen = draft.partner(ElementType::boolean, scores);
    operands.push_back(draft.dice.one_in(2) || draft.has_nan
                           ? added
                           : draft.graph.add(Op::select, {seen, added, hidden}));
  }
  const bool causal = !draft.has_nan && draft.dice.one_in(3);
  return layer(draft,
               {.op = Op::attention,
                .operands = operands,
                .attributes = {{"scale", 0.125},
                               {"causal", Dim(causal ? 1 : 0)},
                               {"masked_rows", std::string(draft.dice.among({"nan", "zero"}))}}});
}

Value attention(Draft &draft) {
  const Value queries = draft.operand(OpTypes::real, 2);
  Shape shape = draft.shape_of(queries);
  shape[shape.size() - 2] = draft.extent();
  const Value keys = draft.partner(draft.type_of(queries), shape);
  shape.back() = draft.dice.one_in(2) ? draft.extent() : shape.back();
  return attend(draft, {queries, keys, draft.partner(draft.type_of(queries), shape)});
}

Value self_attention(Draft &draft) {
  const Value x = draft.operand(OpTypes::real, 2);
  const Dim depth = draft.static_extent();
  return attend(draft,
                {project(draft, x, depth), project(draft, x, depth), project(draft, x, depth)});
}

// A level, and perhaps a gradient that is made with it.
Value attention_backward(Draft &draft) {
  Shape shape = draft.shape_of(draft.operand(OpTypes::any, 2));
  const auto type = draft.dice.among({ElementType::f32, ElementType::f32, ElementType::bf16});
  const std::array<Dim, 2> counts = {shape[shape.size() - 2], draft.extent()};
  const auto matrix = [&](ElementType own, const Dim &rows, const Dim &columns) {
    shape[shape.size() - 2] = rows;
    shape.back() = columns;
    return draft.partner(own, shape);
  };
  const auto per_score = [&] { return matrix(ElementType::f32, counts[0], counts[1]); };
  const auto length = [&] { return Dim(draft.dice.among({1, 5, 16})); };
  const Dim depth = length();
  std::vector<Value> operands = {matrix(type, counts[0], depth), matrix(type, counts[1], depth),
                                 per_score()};
  const Shape scores = shape;
  const Attributes attributes = {{"scale", 0.125},
                                 {"causal", Dim(draft.has_nan ? 0 : draft.dice.between(-1, 1))}};
  const Value level = draft.graph.add(Op::attention_level, operands, attributes);
  if (draft.dice.one_in(3)) {
    return level;
  }
  operands.insert(operands.end(), {matrix(type, counts[1], length()),
                                   broadcast(draft.graph, level, scores), per_score()});
  if (draft.dice.one_in(2)) {
    operands.insert(operands.end(),
                    {matrix(type, counts[0], depth), matrix(type, counts[1], depth), per_score()});
  }
  return draft.graph.add(Op::attention_gradient, operands, attributes);
}

Value backward(Draft &draft) {
  if (draft.dice.one_in(2)) {
    return attention_backward(draft);
  }
  const Value gradient = rows(draft, OpTypes::real);
  const Value normed = draft.partner(draft.type_of(gradient), draft.shape_of(gradient));
  return draft.graph.add(Op::norm_gradient, {gradient, normed},
                         {{"centred", Dim(draft.dice.below(2))}});
}

// The attributes of a window that slides over `image`, and its own extents as "window".
Attributes sliding(Draft &draft, Value image) {
  Attributes attributes;
  const auto choose = [&](const char *key, std::initializer_list<int> choices) {
    Shape values(draft.graph[image].rank() - 2);
    for (Dim &value : values) {
      value = draft.dice.among(choices);
    }
    attributes[key] = values;
  };
  choose("window", {1, 2, 3, 3});
  choose("strides", {1, 1, 2, 3});
  choose("dilations", {1, 1, 1, 2});
  choose("before", {0, 1, 1, 2});
  choose("after", {0, 1, 1, 2});
  return attributes;
}

Value pool(Draft &draft) {
  const std::string combine = combiner(draft);
  const Value image =
      foldable(draft, draft.operand(OpTypes::number, draft.dice.between(3, 4)), combine);
  Attributes attributes = sliding(draft, image);
  attributes["combine"] = combine;
  return draft.graph.add(Op::pool, {image}, attributes);
}

Value convolution(Draft &draft) {
  Value image = draft.operand(OpTypes::real, draft.dice.between(3, 4));
  const ElementType type = draft.type_of(image);
  if (!draft.graph[image].shape.back().constant()) {
    Shape shape = draft.shape_of(image);
    shape.back() = draft.static_extent();
    image = draft.partner(type, shape);
  }
  const int64_t channels = draft.graph[image].shape.back().constant().value_or(0);
  const auto wanted = draft.dice.among<int64_t>({1, 1, 2, channels});
  const int64_t groups = wanted > 0 && channels % wanted == 0 ? wanted : 1;

  Attributes attributes = sliding(draft, image);
  Shape shape = std::get<Shape>(attributes["window"]);
  attributes.erase("window");
  attributes["groups"] = Dim(groups);
  shape.emplace_back(channels / groups);
  shape.push_back(groups == 1 ? draft.static_extent() : groups * draft.dice.between(1, 3));
  const Value filters = draft.dice.one_in(4) ? draft.input(type, shape) : draft.weight(type, shape);
  return bias_and_scale(
      draft, draft.graph.add(Op::convolution, {image, small(draft, filters)}, attributes));
}

}  // namespace

std::span<const Step> anchor_steps() {
  static constexpr std::array steps = {reduce,         linear, softmax, convolution, scan,
                                       attention,      norm,   pool,    matmul,      scatter,
                                       self_attention, reduce, gelu,    sort,        backward};
  return steps;
}

}  // namespace frit::random_graphs
